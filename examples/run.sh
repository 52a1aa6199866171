#!/usr/bin/env bash
# Runs any benchmark, or a task of your own, with the variables that settings.sh lists:
#
#   examples/run.sh NAME DATA_DIR OUT_DIR [options of `efl recipe`]
#   examples/run.sh TASK_FOLDER OUT_DIR [options of `efl recipe`]
#
# `efl recipe` takes all the steps, and prints its fairseq-train line. A benchmark's own script,
# such as sst2.sh, shows the steps one by one.
source "$(dirname "$0")/settings.sh" "$@"
exec efl recipe "${RUN[@]}"
