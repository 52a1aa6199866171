#!/usr/bin/env bash
# examples/mnli.sh DATA_DIR OUT_DIR
# MNLI, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" mnli "$@"
