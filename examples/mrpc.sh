#!/usr/bin/env bash
# MRPC: do two sentences say the same thing?
#
#   examples/mrpc.sh DATA_DIR OUT_DIR
#
# settings.sh lists the variables, such as K, SEED and MODEL. The labels and any descriptions are in
# efl_fairseq/benchmarks/entries/mrpc.toml.
source "$(dirname "$0")/settings.sh" mrpc "$@"
show_steps

# 1. Draw K rows a class, and binarize them and the evaluation rows into OUT_DIR/bin.
#    FLAGS gets what the variables and this machine add to the next line, such as --uca or --fp16.
FLAGS=$(efl recipe "${RUN[@]}" --step binarize)

# 2. Train with the paper's few-shot settings. The evaluation rows choose nothing.
fairseq-train "$OUT_DIR/bin" --user-dir efl_fairseq \
  --task entailment_fewshot --criterion entailment_fewshot --separate-passes \
  --arch efl_roberta --pretrained "$MODEL" \
  --optimizer adam --lr 1e-5 --batch-size 8 --max-epoch 10 \
  --seed "$SEED" --distributed-world-size 1 --disable-validation \
  --no-save-optimizer-state --save-dir "$OUT_DIR/model" $FLAGS | tee -a "$OUT_DIR/train.log" >&2

# 3. Score OUT_DIR/model, and write predictions.jsonl and metrics.json.
efl recipe "${RUN[@]}" --step evaluate
