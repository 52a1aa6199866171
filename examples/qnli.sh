#!/usr/bin/env bash
# examples/qnli.sh DATA_DIR OUT_DIR
# QNLI, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" qnli "$@"
