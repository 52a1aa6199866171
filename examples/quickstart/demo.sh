#!/usr/bin/env bash
# examples/quickstart/demo.sh OUT_DIR
# Trains on the sample tickets without tuning, says how good the model is, and labels new texts.
set -euo pipefail
sample=$(dirname "$0")
out=${1:?usage: examples/quickstart/demo.sh OUT_DIR}

efl train "$sample/train.csv" --descriptions "$sample/descriptions.txt" --recipe instant \
  ${MODEL:+--model "$MODEL"} -o "$out/model" --overwrite
echo
efl predict "$out/model" --input-format lines --format tsv <<'TEXTS' | cut -f 1-3
I was billed for a plan that I never signed up for.
The handle snapped off on the first day.
Still waiting for my package.
TEXTS
