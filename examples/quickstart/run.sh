#!/usr/bin/env bash
# examples/quickstart/run.sh OUT_DIR
# Binarizes the sample tickets, trains on them with fairseq-train, and scores held-out ones.
set -euo pipefail
sample=$(dirname "$0")
out=${1:?usage: examples/quickstart/run.sh OUT_DIR}
model=${MODEL:-deberta.base.zeroshot}

efl binarize "$sample/train.csv" --descriptions "$sample/descriptions.txt" --model "$model" \
  -o "$out/bin" --overwrite

# efl_roberta takes its family and its sizes from --pretrained.
echo "Training. This takes a few minutes on a CPU. The whole log is $out/train.log."
(
  set -x
  fairseq-train "$out/bin" --user-dir efl_fairseq --task entailment_fewshot \
    --criterion entailment_fewshot --arch efl_roberta --pretrained "$model" \
    --freeze-layers "${FREEZE_LAYERS:-6}" --optimizer adam --lr 3e-5 --batch-size 8 \
    --max-epoch 5 --distributed-world-size 1 --log-format simple --no-save-optimizer-state \
    --save-dir "$out/model"
) | tee "$out/train.log" | awk -F' [|] ' '$3 == "train" { print $4 ", " $5; fflush() }'

efl evaluate "$out/model" "$sample/heldout.csv"
echo
efl predict "$out/model" --input-format lines --format tsv <<'TEXTS' | cut -f 1-3
I was billed for a plan that I never signed up for.
The handle snapped off on the first day.
Still waiting for my package.
TEXTS
