#!/usr/bin/env bash
# examples/snli.sh DATA_DIR OUT_DIR
# SNLI, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" snli "$@"
