#!/usr/bin/env bash
# examples/mr.sh DATA_DIR OUT_DIR
# MR, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" mr "$@"
