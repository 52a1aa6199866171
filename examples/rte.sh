#!/usr/bin/env bash
# examples/rte.sh DATA_DIR OUT_DIR
# RTE, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" rte "$@"
