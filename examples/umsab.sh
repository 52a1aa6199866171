#!/usr/bin/env bash
# examples/umsab.sh DATA_DIR OUT_DIR
# UMSAB, by the paper's method. The settings are in run.sh.
# It trains on sst2, whose folder must lie beside DATA_DIR.
exec "$(dirname "$0")/run.sh" umsab "$@"
