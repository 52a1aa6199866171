#!/usr/bin/env bash
# examples/qqp.sh DATA_DIR OUT_DIR
# QQP, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" qqp "$@"
