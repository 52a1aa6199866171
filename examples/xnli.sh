#!/usr/bin/env bash
# examples/xnli.sh DATA_DIR OUT_DIR
# XNLI, by the paper's method. The settings are in run.sh.
# It trains on mnli, whose folder must lie beside DATA_DIR.
exec "$(dirname "$0")/run.sh" xnli "$@"
