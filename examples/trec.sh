#!/usr/bin/env bash
# examples/trec.sh DATA_DIR OUT_DIR
# TREC, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" trec "$@"
