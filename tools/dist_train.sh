#!/usr/bin/env bash
# Usage: dist_train.sh CONFIG PROCESSES [options of train.py]
exec "$(dirname "$0")/_torchrun.sh" "${2:?usage: $0 CONFIG PROCESSES}" train.py "$1" "${@:3}"
