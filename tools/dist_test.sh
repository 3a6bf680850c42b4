#!/usr/bin/env bash
# Usage: dist_test.sh CONFIG CHECKPOINT PROCESSES [options of test.py]
exec "$(dirname "$0")/_torchrun.sh" "${3:?usage: $0 CONFIG CHECKPOINT PROCESSES}" \
    test.py "$1" "$2" "${@:4}"
