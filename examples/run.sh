#!/usr/bin/env bash
# What every recipe runs: examples/run.sh NAME DATA_DIR OUT_DIR [options of `efl recipe`]
#
# It draws the shots, binarizes them, prints and runs fairseq-train (in fp16 on a GPU), and leaves
# model/, predictions.jsonl and metrics.json in OUT_DIR. From the environment:
#
#   K          rows a class, or "full"                        (8)
#   SEED       the split                                      (1)
#   METHOD     see `efl recipe --help`                        (efl)
#   MODEL      a zoo name, a Hub name or a folder             (the paper's, for the method)
#   UCA        1 adds contrastive augmentation                (0)
#   MAX_EVAL   score this many seeded rows                    (all)
#   LANGUAGES  a folder with a sub-folder for each language   (none)
set -euo pipefail

if [ $# -lt 3 ]; then
  echo "usage: examples/${1:-NAME}.sh DATA_DIR OUT_DIR" >&2
  exit 2
fi

options=(--k "${K:-8}" --seed "${SEED:-1}" --method "${METHOD:-efl}")
[ -z "${MODEL:-}" ] || options+=(--model "$MODEL")
[ -z "${MAX_EVAL:-}" ] || options+=(--max-eval "$MAX_EVAL")
[ -z "${LANGUAGES:-}" ] || options+=(--languages "$LANGUAGES")
case "${UCA:-0}" in
  0 | false | no | off) ;;
  *) options+=(--uca) ;;
esac

PATH="$PATH:$(cd "$(dirname "$0")/.." && pwd)/.venv/bin"
if ! command -v efl > /dev/null; then
  echo "error: efl is not installed. Run 'make install' first." >&2
  exit 2
fi
exec efl recipe "${options[@]}" "$@"
