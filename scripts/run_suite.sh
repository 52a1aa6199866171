#!/usr/bin/env bash
# scripts/run_suite.sh DATA_DIR RESULTS [PART...]
# Runs what the suite's tables still lack. DATA_DIR has tasks/ and a folder for each benchmark.
# A stored result is skipped, so this can be stopped and started again. The parts are:
#   recipes    default, instant, fast and blend, with three draws
#   twice      instant and fast at K=16, against which the stated gain is checked
#   no-labels  each entailment checkpoint as it is
#   setfit     SetFit on the first draw; it needs `pip install setfit`
#   kinds      default on pairs, regression and many labels, and blend on the first two
#   all-rows   default against blend and fine-tuning in transformers, on whole training sets
set -euo pipefail
usage="usage: scripts/run_suite.sh DATA_DIR RESULTS [PART...]"
data=${1:?$usage} results=${2:?$usage}
shift 2
[ $# -gt 0 ] || set -- recipes twice no-labels setfit kinds all-rows
peers=$(dirname "$0")/../examples/peers
# The draws of a task share its test rows, whose features should all stay in the cache.
export EFL_FEATURE_CACHE_GB=${EFL_FEATURE_CACHE_GB:-20}

on_suite() {
  "$@" sst2 subj trec --data "$data" --max-eval 400 -o "$results"
  "$@" "$data/tasks" --max-eval 200 -o "$results"
}

for part; do
  case $part in
    recipes) on_suite efl benchmark --method={default,instant,fast,blend} --seeds 3 ;;
    twice) on_suite efl benchmark --method={instant,fast} --k 16 --seeds 3 ;;
    no-labels)
      on_suite efl benchmark --method no-labels \
        --model={deberta.base.zeroshot,deberta.large.zeroshot,roberta.large.mnli}
      efl benchmark "$data/tasks/gnad_de" --max-eval 200 --method no-labels --model xlmr.large.xnli -o "$results"
      ;;
    setfit) on_suite python "$peers/setfit_benchmark.py" --seeds 1 ;;
    kinds)
      named=(--data "$data" --seeds 3 -o "$results")
      efl benchmark qqp stsb "${named[@]}" --max-eval 200 --method={default,blend}
      efl benchmark rte "${named[@]}" --max-eval 400 --method default
      efl benchmark banking77 "${named[@]}" --max-eval 400 --method default --k 5
      ;;
    all-rows)
      once=(--k full --seeds 1 --max-eval 200 -o "$results")
      whole=("$data"/tasks/{clickbait,app_reviews,ade} "${once[@]}")
      efl benchmark "${whole[@]}" --method default
      python "$peers/transformers_benchmark.py" "${whole[@]}"
      efl benchmark "$data"/tasks/{app_reviews,ade} "${once[@]}" --method blend
      efl benchmark qqp --data "$data" "${once[@]}" --method={default,instant,blend}
      ;;
    *) echo "There is no part $part. Choose recipes, twice, no-labels, setfit, kinds or all-rows." >&2 && exit 2 ;;
  esac
done
