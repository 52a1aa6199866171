import json
import re
import shutil
import sys
import sysconfig
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.loading import load
from efl_fairseq.cli.main import main
from efl_fairseq.export import to_onnx
from tests.export.conftest import FROZEN, MODELS
from tests.tiny import tickets

TEXTS = [*(row.text for row in tickets(2, seed=9)), "<s> <pad> [PAD]  é 好", "late parcel " * 300]


@pytest.fixture(scope="module")
def onnx_of(model_of, tmp_path_factory):
    """Exports each model once, to a folder named as in the manual."""

    @cache
    def export(name):
        folder = tmp_path_factory.mktemp("onnx") / "exported"
        main(["export", str(model_of(name)), "--to", "onnx", "-o", str(folder)])
        return folder

    return export


@pytest.mark.parametrize("name", [*MODELS, "student"])
def test_the_graph_gives_the_models_probabilities(model_of, onnx_of, monkeypatch, name):
    card = (onnx_of(name) / "README.md").read_text()
    assert "the same label for 100.0%" in card or name == "regression"
    monkeypatch.chdir(onnx_of(name).parent)
    exec(to_onnx.USAGE, program := {})
    classifier = load(model_of(name))
    texts = [(text, "my code") for text in TEXTS] if classifier.spec.pair else TEXTS
    expected = classifier.predict_proba(texts)
    if name == "regression":
        expected = np.array(classifier.decide(expected))[:, None]
    assert program["probabilities"](texts) == pytest.approx(expected, abs=1e-4)
    assert program["probabilities"](texts[:1]) == pytest.approx(expected[:1], abs=1e-4)
    assert program["about"]["labels"] == list(classifier.labels)


@pytest.mark.parametrize("name", FROZEN)
def test_the_graph_has_a_frozen_models_cascade_and_decision(model_of, onnx_of, monkeypatch, name):
    monkeypatch.chdir(onnx_of(name).parent)
    exec(to_onnx.USAGE + to_onnx.LABELLING, program := {})
    classifier = load(model_of(name))
    texts = [*TEXTS[:-1], "It was great", " "]
    texts = [(text, "my code") for text in texts] if classifier.spec.pair else texts
    expected = classifier.answer_texts(texts)
    values, statuses, *_ = program["run"](texts)
    assert [program["about"]["statuses"][i] for i in statuses] == [a.status for a in expected]
    if classifier.spec.kind == "regression":
        assert values[:-1, 0] == pytest.approx([a.label for a in expected[:-1]], abs=1e-3)
        return
    assert values == pytest.approx(classifier.matrix(expected), abs=1e-3, nan_ok=True)
    for text, answer in zip(texts, expected, strict=True):
        chosen = answer.label if isinstance(answer.label, tuple) else filter(None, [answer.label])
        assert program["labels"]([text]) == [list(chosen)]


def test_the_graph_reads_a_long_text_to_its_end(model_of, onnx_of, monkeypatch):
    monkeypatch.chdir(onnx_of("instant").parent)
    exec(to_onnx.USAGE, program := {})
    texts = ["invoice refund " * 100 + "late parcel courier " * 600]
    expected = load(model_of("instant")).predict_proba(texts)
    assert program["probabilities"](texts) == pytest.approx(expected, abs=0.1)
    assert expected.argmax() == 1


def test_the_manuals_lines_run_without_torch_or_fairseq(shell, model_of, onnx_of, tmp_path):
    shutil.copytree(onnx_of("shortlist"), tmp_path / "exported")
    manual = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
    (lines,) = [code for code in re.findall(r"```python\n(.*?)```", manual, re.S) if "onnx" in code]
    assert lines.startswith(to_onnx.USAGE)

    shell(sys.executable, "-m", "venv", "--without-pip", "bare")
    (packages,) = (tmp_path / "bare").glob("lib/*/site-packages")
    for name in ("numpy", "numpy.libs", "onnxruntime", "tokenizers"):
        (packages / name).symlink_to(Path(sysconfig.get_path("platlib")) / name)
    python = tmp_path / "bare" / "bin" / "python"
    assert "No module" in shell(python, "-I", "-c", "import torch", status=1).stderr
    done = shell(python, "-I", "-c", f"{lines}\nprint(json.dumps(probabilities({TEXTS}).tolist()))")
    probabilities = np.array(json.loads(done.stdout.splitlines()[-1]))
    assert probabilities == pytest.approx(
        load(model_of("shortlist")).predict_proba(TEXTS), abs=1e-4
    )


def test_int8_is_smaller_and_its_agreement_is_measured_on_the_users_texts(
    efl, model_of, onnx_of, tmp_path
):
    (tmp_path / "mine.txt").write_text("\n".join(TEXTS))
    command = ("export", model_of("default"), "--to", "onnx", "-o", tmp_path / "out")
    shutil.copytree(onnx_of("default"), tmp_path / "out")
    assert "Accuracy on" in (tmp_path / "out" / "README.md").read_text()
    size = (tmp_path / "out" / "model.onnx").stat().st_size
    assert "--overwrite" in efl.refusal(*command)
    efl(*command, "--int8", "--overwrite", "--check", tmp_path / "mine.txt")
    assert (tmp_path / "out" / "model.onnx").stat().st_size < 0.8 * size
    agreement = json.loads((tmp_path / "out" / "export.json").read_text())["agreement"]
    assert agreement["rows"] == len(TEXTS) and 1e-5 < agreement["largest_gap"] < 0.2
    assert "Accuracy on" not in (tmp_path / "out" / "README.md").read_text()


def test_an_export_that_disagrees_is_not_kept(efl, model_of, tmp_path, monkeypatch):
    model, scores = model_of("student"), Classifier.calibrated
    monkeypatch.setattr(Classifier, "calibrated", lambda *given: scores(*given) + 0.1)
    assert "was not kept" in efl.refusal("export", model, "--to", "onnx", "-o", tmp_path / "out")
    assert not list(tmp_path.iterdir())
