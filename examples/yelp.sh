#!/usr/bin/env bash
# examples/yelp.sh DATA_DIR OUT_DIR
# Yelp, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" yelp "$@"
