#!/usr/bin/env bash
# examples/cr.sh DATA_DIR OUT_DIR
# CR, by the paper's method. The settings are in run.sh.
exec "$(dirname "$0")/run.sh" cr "$@"
