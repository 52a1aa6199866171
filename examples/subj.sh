#!/usr/bin/env bash
# examples/subj.sh DATA_DIR OUT_DIR
# Subj, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" subj "$@"
