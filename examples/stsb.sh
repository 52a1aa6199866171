#!/usr/bin/env bash
# examples/stsb.sh DATA_DIR OUT_DIR
# STS-B, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" stsb "$@"
