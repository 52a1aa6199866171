#!/usr/bin/env bash
# examples/mpqa.sh DATA_DIR OUT_DIR
# MPQA, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" mpqa "$@"
