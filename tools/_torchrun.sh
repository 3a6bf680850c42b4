#!/usr/bin/env bash
# For several nodes, run the same command on each, with NNODES, NODE_RANK and MASTER_ADDR set.
exec "${PYTHON:-python}" -m mmpretrain_ipe.cli._torchrun \
    --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$1" \
    --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
    -- "$(dirname "$0")/$2" "${@:3}" --launcher pytorch
