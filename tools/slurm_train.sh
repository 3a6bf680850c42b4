#!/usr/bin/env bash
# Usage: slurm_train.sh PARTITION JOB_NAME CONFIG WORK_DIR [options of train.py]
exec "$(dirname "$0")/_srun.sh" "$1" "$2" train.py "$3" \
    --work-dir "${4:?usage: $0 PARTITION JOB_NAME CONFIG WORK_DIR}" "${@:5}"
