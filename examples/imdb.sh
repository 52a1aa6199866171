#!/usr/bin/env bash
# examples/imdb.sh DATA_DIR OUT_DIR
# IMDB, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" imdb "$@"
