#!/usr/bin/env bash
# Usage: slurm_test.sh PARTITION JOB_NAME CONFIG CHECKPOINT [options of test.py]
exec "$(dirname "$0")/_srun.sh" "$1" "$2" test.py "$3" \
    "${4:?usage: $0 PARTITION JOB_NAME CONFIG CHECKPOINT}" "${@:5}"
