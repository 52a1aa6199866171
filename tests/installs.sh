#!/usr/bin/env bash
# make test-installs PYTHONS="python3.11 python3.13"
# Installs the last commit in every way, each in a new environment, and runs the main job there.
# INSTALLERS and SOURCES narrow it. Each environment takes up to 8 GB, and is deleted after its run.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

(cd "$checkout" && python -c 'import pathlib, sys; from tests import tiny
folder = pathlib.Path(sys.argv[1])
tiny.write_checkpoint(folder / "nli")
tiny.write_embedder(folder / "embedder", "mpnet")
tiny.write_csv(folder / "rows.csv", tiny.tickets())' "$work")

cd "$work"
git clone --quiet "$checkout" clone
python -m venv tools
tools/bin/pip install --quiet uv
tools/bin/uv build --quiet --python tools/bin/python --out-dir dist clone
declare -A from=(
  [wheel]=$(echo "$work"/dist/*.whl) [sdist]=$(echo "$work"/dist/*.tar.gz) [git]=git+file://$work/clone
)

install() {
  if [ "$1" = uv ]; then
    "$work/tools/bin/uv" venv --quiet --python "$2" env
    "$work/tools/bin/uv" pip install --quiet --python env/bin/python "$3"
  else
    "$2" -m venv env
    env/bin/pip install --quiet --upgrade pip
    env/bin/pip install --quiet 'pip<24.1'
    env/bin/pip install --quiet --no-compile "$3"
  fi
}

main_job() {
  export PATH=$PWD/env/bin:$PATH EFL_CACHE=$PWD/cache
  efl binarize ../rows.csv --model ../nli -o bin
  fairseq-train bin --user-dir efl_fairseq --task entailment_fewshot --criterion entailment_fewshot \
    --arch efl_roberta --pretrained ../nli --optimizer adam --lr 1e-5 --batch-size 8 --max-epoch 2 \
    --save-dir plain
  efl evaluate plain ../rows.csv --plot confusion.png
  efl train ../rows.csv --model ../nli --embedder ../embedder --epochs 1 -o model
  efl predict model ../rows.csv -o labelled.xlsx
  efl export model --to onnx -o exported
  efl benchmark table6 --data . -o results --dry-run
}

failed=0
for python in ${PYTHONS:-python3}; do
  for installer in ${INSTALLERS:-uv pip}; do
    for source in ${SOURCES:-wheel sdist git}; do
      mkdir run
      # Not as the condition of `if`, which would switch `set -e` off inside.
      set +e
      (set -e; cd run; install "$installer" "$python" "${from[$source]}"; main_job) > log 2>&1
      status=$?
      set -e
      if [ $status = 0 ]; then verdict=ok; else verdict=FAILED failed=1; tail -n 30 log; fi
      echo "$("$python" --version), $installer, $source: $verdict"
      rm -rf run
    done
  done
done
exit $failed
