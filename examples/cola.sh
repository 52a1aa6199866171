#!/usr/bin/env bash
# examples/cola.sh DATA_DIR OUT_DIR
# CoLA, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" cola "$@"
