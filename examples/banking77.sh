#!/usr/bin/env bash
# examples/banking77.sh DATA_DIR OUT_DIR
# BANKING77, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" banking77 "$@"
