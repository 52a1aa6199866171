#!/usr/bin/env bash
# examples/os.sh DATA_DIR OUT_DIR
# OS, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" os "$@"
