#!/usr/bin/env bash
# examples/entailment.sh MNLI_DIR OUT_DIR
# Entailment training: takes a plain MODEL (roberta.large, xlmr.base, ...) through all of MNLI, with
# the paper's full-data settings. OUT_DIR/model is then a MODEL for any other recipe.
# With NLI=xnli, the folder holds XNLI's files, and training is scored in each language.
# The steps are those of mnli.sh, with a new head and the full-data schedule as FLAGS.
K="${K:-full}" METHOD=efl-no-pt exec "$(dirname "$0")/${NLI:-mnli}.sh" "$@"
