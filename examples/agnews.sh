#!/usr/bin/env bash
# examples/agnews.sh DATA_DIR OUT_DIR
# AG News, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" agnews "$@"
