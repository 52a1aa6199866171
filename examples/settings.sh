# What every recipe sources first: source settings.sh NAME DATA_DIR OUT_DIR [options]
#
# It reads these variables:
#
#   K          rows a class, or "full"                        (8)
#   SEED       the split                                      (1)
#   METHOD     see `efl recipe --help`                        (efl)
#   MODEL      a zoo name, a Hub name or a folder             (the paper's, for the method)
#   UCA        1 adds contrastive augmentation                (0)
#   MAX_EVAL   score this many seeded rows                    (all)
#   LANGUAGES  a folder with a sub-folder for each language   (none)
#
# It sets OUT_DIR, SEED and MODEL, and RUN: the arguments by which `efl recipe` knows this run.
set -euo pipefail

if [ $# -lt 3 ] && ! { [ $# -eq 2 ] && [ -d "$1" ]; }; then
  echo "usage: examples/${1:-NAME}.sh DATA_DIR OUT_DIR" >&2
  exit 2
fi
PATH="$PATH:$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.venv/bin"
if ! command -v efl > /dev/null; then
  echo "error: efl is not installed. Run 'make install' first." >&2
  exit 2
fi

OUT_DIR=${3:-} SEED=${SEED:-1} METHOD=${METHOD:-efl}
RUN=(--k "${K:-8}" --seed "$SEED" --method "$METHOD")
[ -z "${MODEL:-}" ] || RUN+=(--model "$MODEL")
[ -z "${MAX_EVAL:-}" ] || RUN+=(--max-eval "$MAX_EVAL")
[ -z "${LANGUAGES:-}" ] || RUN+=(--languages "$LANGUAGES")
case "${UCA:-0}" in
  0 | false | no | off) ;;
  *) RUN+=(--uca) ;;
esac
RUN+=("$@")

# The paper's checkpoints: with and without entailment training.
if [ -n "${LANGUAGES:-}" ] || [ "$1" = xnli ] || [ "$1" = umsab ]; then
  entailment=xlmr.large.xnli plain=xlmr.large
else
  entailment=roberta.large.mnli plain=roberta.large
fi

case "$METHOD" in
  efl | stilts-nli) MODEL=${MODEL:-$entailment} ;;
  *) MODEL=${MODEL:-$plain} ;;
esac

# Goes on to the script's own steps, and shows each as it runs. Other methods, and options such as
# --source, are more than one fairseq-train line can do, so `efl recipe` then takes the whole run.
ARGUMENTS=$#
show_steps() {
  case "$ARGUMENTS $METHOD" in
    "3 efl" | "3 efl-no-pt" | "3 finetune" | "3 stilts-nli" | "3 lm-bff") ;;
    *)
      echo "With these settings, \`efl recipe\` takes the steps in place of $0." >&2
      exec efl recipe "${RUN[@]}"
      ;;
  esac
  PS4=""
  set -x
}
