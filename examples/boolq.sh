#!/usr/bin/env bash
# examples/boolq.sh DATA_DIR OUT_DIR
# BoolQ, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" boolq "$@"
