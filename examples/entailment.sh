#!/usr/bin/env bash
# examples/entailment.sh MNLI_DIR OUT_DIR
# Entailment training: takes a plain MODEL (roberta.large, xlmr.base, ...) through all of MNLI, with
# the paper's full-data settings. OUT_DIR/model is then a MODEL for any other recipe.
# With NLI=xnli, the folder holds XNLI's files, and training is scored in each language.
K="${K:-full}" METHOD=efl-no-pt exec "$(dirname "$0")/run.sh" "${NLI:-mnli}" "$@"
