#!/usr/bin/env bash
# examples/mrpc.sh DATA_DIR OUT_DIR
# MRPC, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" mrpc "$@"
