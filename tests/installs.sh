#!/usr/bin/env bash
# make test-installs PYTHONS="python3.11 python3.13"
# Installs the last commit in every way, each in a new environment, and runs the main job there. The
# installer "lowest" is pip with each dependency at the lowest version that pyproject.toml allows;
# PINS, such as "torch==2.13.0", puts other versions in their place.
# INSTALLERS and SOURCES narrow it. Each environment takes up to 8 GB, and is deleted after its run.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

(cd "$checkout" && python -c 'import pathlib, sys, transformers; from tests import tiny
folder = pathlib.Path(sys.argv[1])
tiny.write_checkpoint(folder / "nli")
tiny.write_embedder(folder / "embedder", "mpnet")
words = transformers.AutoTokenizer.from_pretrained(
    folder / "embedder", model_input_names=["input_ids", "attention_mask"])
config = transformers.DistilBertConfig(
    vocab_size=len(words), dim=32, hidden_dim=32, n_layers=1, n_heads=2, id2label=dict(enumerate(tiny.NLI)))
transformers.DistilBertForSequenceClassification(config).save_pretrained(folder / "distilbert")
words.save_pretrained(folder / "distilbert")
tiny.write_csv(folder / "rows.csv", tiny.tickets())' "$work")

cd "$work"
git clone --quiet "$checkout" clone
python -m venv tools
tools/bin/pip install --quiet build
tools/bin/python -m build --outdir dist clone &> build.log || { cat build.log; exit 1; }
python - ${PINS:-} > lowest.txt <<'PYTHON'
import re, sys, tomllib
wanted = tomllib.load(open("clone/pyproject.toml", "rb"))["project"]["dependencies"]
versions = dict(re.match(r"([\w-]+)[>=]=([\w.]+)", line).groups() for line in wanted + sys.argv[1:])
print(*(f"{name}=={version}" for name, version in versions.items()), sep="\n")
PYTHON
declare -A from=(
  [wheel]=$(echo "$work"/dist/*.whl) [sdist]=$(echo "$work"/dist/*.tar.gz) [git]=git+file://$work/clone
)

install() {
  if [ "$1" = uv ]; then
    "$work/tools/bin/pip" install --quiet uv
    "$work/tools/bin/uv" venv --quiet --python "$2" env
    "$work/tools/bin/uv" pip install --quiet --python env/bin/python "$3"
  else
    "$2" -m venv env
    env/bin/pip install --quiet --upgrade pip
    env/bin/pip install --quiet 'pip<24.1'
    local limits=()
    if [ "$1" = lowest ]; then limits=(--constraint "$work/lowest.txt"); fi
    env/bin/pip install --quiet --no-compile "${limits[@]}" "$3"
  fi
}

main_job() {
  export PATH=$PWD/env/bin:$PATH EFL_CACHE=$PWD/cache
  efl binarize ../rows.csv --model ../nli -o bin
  fairseq-train bin --user-dir efl_fairseq --task entailment_fewshot --criterion entailment_fewshot \
    --arch efl_roberta --pretrained ../nli --optimizer adam --lr 1e-5 --batch-size 8 --max-epoch 2 \
    --save-dir plain
  efl evaluate plain ../rows.csv --plot confusion.png
  efl train ../rows.csv --model ../nli --embedder ../embedder --recipe blend --epochs 1 -o tuned
  efl train ../rows.csv --model ../nli --embedder ../embedder -o model
  efl predict model ../rows.csv -o labelled.xlsx
  efl predict model labelled.xlsx -o labelled.parquet
  efl check labelled.parquet --use-guesses
  efl export model --to onnx -o exported
  # transformers and sentence-transformers run the checkpoints of other families.
  efl train ../rows.csv --model ../distilbert --embedder ../distilbert --recipe instant -o other
  efl predict other ../rows.csv
  python - <<'PYTHON'
import json, subprocess, urllib.request
from efl_fairseq import EntailmentClassifier

label = EntailmentClassifier.load("model").predict(["my invoice"])[0]
command = ["efl", "serve", "model", "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
    try:
        address = service.stdout.readline().strip()
        body, kind = b'{"inputs": "my invoice"}', {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{address}/predict", body, kind)
        assert json.load(urllib.request.urlopen(request))[0]["label"] == label
    finally:
        service.terminate()
PYTHON
  efl benchmark table6 --data . -o results --dry-run
}

failed=0
for python in ${PYTHONS:-python3}; do
  for installer in ${INSTALLERS:-uv pip lowest}; do
    sources=${SOURCES:-wheel sdist git}
    # The source has no say in the versions, so one is enough.
    if [ "$installer" = lowest ]; then sources=${sources%% *}; fi
    for source in $sources; do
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
