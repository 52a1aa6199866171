#!/usr/bin/env bash
# examples/sst2.sh DATA_DIR OUT_DIR
# SST-2, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" sst2 "$@"
