import json

import pytest
from sklearn import metrics

from efl_fairseq.corpus.examples import Example
from tests.tiny import tickets, write_csv


def test_figures_equal_scikit_learns_with_a_label_seen_only_here(efl, trained, tmp_path):
    rows = [*tickets(10, seed=5), *tickets()[:2], Example("something else", "other")]
    data = write_csv(tmp_path / "test.csv", rows)
    answers = efl.lines("predict", trained, data)
    truth, labels = [row.label for row in rows], [row["label"] for row in answers]
    report = json.loads(efl("evaluate", trained, data, "--json", "--plot", tmp_path / "m.png"))

    assert report["accuracy"] == pytest.approx(metrics.accuracy_score(truth, labels))
    assert report["macro_f1"] == pytest.approx(metrics.f1_score(truth, labels, average="macro"))
    names = report["confusion"]["labels"]
    assert (
        report["confusion"]["counts"]
        == metrics.confusion_matrix(truth, labels, labels=names).tolist()
    )
    recall = metrics.recall_score(truth, labels, labels=names, average=None)
    assert [report["per_class"][name]["recall"] for name in names] == pytest.approx(recall)

    wrong = sorted((r["score"] for r in answers if r["label"] != r["input_label"]), reverse=True)
    assert [m["confidence"] for m in report["mistakes"]] == pytest.approx(wrong[:10], abs=1e-3)
    assert "trained on 2 rows" in efl.err and "does not know 'other'" in efl.err
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
    assert "true \\ predicted" in efl("evaluate", trained, data)
