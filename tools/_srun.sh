#!/usr/bin/env bash
# GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS size the job, as in MMPretrain's scripts.
read -ra extra <<<"${SRUN_ARGS:-}"
exec srun --partition="$1" --job-name="$2" --ntasks="${GPUS:-8}" \
    --gres=gpu:"${GPUS_PER_NODE:-8}" --ntasks-per-node="${GPUS_PER_NODE:-8}" \
    --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 "${extra[@]}" \
    "${PYTHON:-python}" -u "$(dirname "$0")/$3" "${@:4}" --launcher slurm
