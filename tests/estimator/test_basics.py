"""What the estimators take, give back and refuse."""

import inspect
import logging
import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from efl_fairseq import EntailmentClassifier, EntailmentRegressor
from tests.tiny import WORDS, tickets

TEXTS = [row.text for row in tickets()]
LABELS = [row.label for row in tickets()]
LEARN = {"recipe": "instant"}


class Column:
    """Like a column of a Hugging Face dataset: iterable, and neither a list nor an array."""

    def __init__(self, values):
        self.values = values

    def __iter__(self):
        return iter(self.values)


@pytest.fixture(scope="module")
def fitted(nli):
    return EntailmentClassifier(model=nli, **LEARN).fit(TEXTS, LABELS)


@pytest.mark.parametrize("values", [(10, 2, 7), (True, False, True), (1.5, 2.0, -1.0)])
def test_labels_keep_their_type_and_columns_through_a_reload(nli, tmp_path, values):
    rename = dict(zip(WORDS, values, strict=True))
    labels = [rename[label] for label in LABELS]
    described = {value: f"This example is {name}." for name, value in rename.items()}
    model = EntailmentClassifier(described, model=nli, **LEARN)
    model.fit(pd.Series(TEXTS, index=range(50, 62)), np.array(labels)).save(tmp_path / "model")
    for each in (model, EntailmentClassifier.load(tmp_path / "model")):
        assert each.classes_.tolist() == sorted(set(values))
        predicted = each.predict(TEXTS).tolist()
        assert predicted == labels and type(predicted[0]) is type(values[0])
        assert each.classes_[each.predict_proba(TEXTS).argmax(1)].tolist() == labels


def test_every_kind_of_container_and_a_pickle(fitted):
    expected = fitted.predict_proba(TEXTS)
    for texts in (np.array(TEXTS), pd.DataFrame({"t": TEXTS}), Column(TEXTS), iter(TEXTS)):
        assert np.array_equal(fitted.predict_proba(texts), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(TEXTS), expected)


def test_one_text_and_none(fitted):
    assert fitted.predict(TEXTS[:1]).tolist() == LABELS[:1]
    assert fitted.predict([]).shape == (0,) and fitted.predict_proba([]).shape == (0, 3)
    with pytest.raises(ValueError, match=r"write \['x'\]"):
        fitted.predict("x")


@pytest.mark.parametrize("bad", [3, b"bytes"])
def test_a_bad_text_is_named_by_its_row(fitted, nli, bad):
    with pytest.raises(ValueError, match="index 1"):
        fitted.predict(["fine", bad])
    with pytest.raises(ValueError, match="index 1"):
        EntailmentClassifier(model=nli).fit(["fine", bad], ["a", "b"])


def test_other_mistakes(fitted, nli, tmp_path):
    model = EntailmentClassifier(model=nli)
    with pytest.raises(NotFittedError):
        model.predict(TEXTS)
    for texts, labels, message in (
        (TEXTS, LABELS[1:], "12 texts and 11 labels"),
        (TEXTS, ["a"] * 12, "two labels or more"),
        (TEXTS, ["a", 1] * 6, "mix strings and numbers"),
        (TEXTS, np.linspace(0, 1, 12), "Use EntailmentRegressor"),
        ([], [], "No row"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(texts, labels)
    fitted.save(tmp_path / "model")
    with pytest.raises(ValueError, match="overwrite=True"):
        fitted.save(tmp_path / "model")
    with pytest.raises(ValueError, match="other estimator"):
        EntailmentRegressor.load(tmp_path / "model")


def test_a_second_fit_is_the_same_and_leaves_the_process_alone(fitted, capsys):
    def state():
        root = logging.getLogger()
        generators = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        )
        return list(root.handlers), root.level, generators

    before = state()
    again = clone(fitted).fit(TEXTS, LABELS)
    assert state() == before
    assert np.array_equal(again.predict_proba(TEXTS), fitted.predict_proba(TEXTS))
    assert capsys.readouterr() == ("", "")


def test_cross_validation_of_a_pipeline(nli):
    lower = FunctionTransformer(lambda texts: [text.lower() for text in texts])
    pipeline = make_pipeline(lower, EntailmentClassifier(model=nli, **LEARN))
    rows = tickets(24, ("billing", "login"))
    texts, labels = [row.text.upper() for row in rows], [row.label for row in rows]
    assert cross_val_score(pipeline, texts, labels, cv=2, scoring="roc_auc").mean() > 0.6


def test_a_label_without_rows_is_a_class_only_if_it_is_asked_for(nli, caplog):
    model = EntailmentClassifier({"away": "It was great"}, model=nli, **LEARN)
    assert clone(model).fit(TEXTS, LABELS).classes_.tolist() == [*WORDS]
    assert "Described, but with no rows: 'away'" in caplog.text
    assert model.partial_fit(TEXTS, LABELS, classes=["away"]).classes_.tolist() == ["away", *WORDS]
    assert model.predict_proba(TEXTS)[:, 0].min() > 0
    assert model.predict(["It was great"]).tolist() == ["away"]


def test_multilabel_answers_in_the_form_it_was_given(nli):
    lists = [[label, "any"] if index % 2 else [label] for index, label in enumerate(LABELS)]
    names = ["any", *WORDS]
    matrix = pd.DataFrame([[int(name in row) for name in names] for row in lists], columns=names)
    listed = EntailmentClassifier(model=nli, **LEARN).fit(TEXTS, lists)
    marked = EntailmentClassifier(model=nli, **LEARN).fit(TEXTS, matrix)
    threshold = marked._classifier.calibration.threshold
    assert np.array_equal(marked.predict(TEXTS), marked.predict_proba(TEXTS) >= threshold)
    assert listed.predict(TEXTS) == [
        marked.classes_[r == 1].tolist() for r in marked.predict(TEXTS)
    ]
    assert listed.score(TEXTS, lists) == marked.score(TEXTS, matrix)


def test_columns_are_joined_and_tuples_are_pairs(nli):
    frame, labels = pd.DataFrame({"subject": TEXTS, "body": TEXTS[::-1]}), [0, 1] * 6
    model = EntailmentClassifier(model=nli, **LEARN).fit(frame, labels)
    assert model.feature_names_in_.tolist() == ["subject", "body"] and model.n_features_in_ == 2
    joined = ["\n".join(row) for row in frame.to_numpy()]
    assert np.array_equal(model.predict_proba(frame), model.predict_proba(joined))

    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    expected = model.fit(pairs, labels).predict_proba(pairs)
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(ValueError, match="takes pairs"):
        model.predict(TEXTS)
    for unnamed in (np.array(pairs), pd.DataFrame(pairs), [*map(list, pairs)]):
        with pytest.raises(ValueError, match="pairs=True"):
            model.fit(unnamed, labels)
    model.set_params(pairs=True).fit(np.array(pairs), labels)
    assert np.array_equal(model.predict_proba(pairs), expected)


def test_regression_learns_and_stays_in_range(nli, tmp_path):
    targets = [{"billing": -50, "delivery": 0, "login": 1e5}[label] for label in LABELS]
    model = EntailmentRegressor("It was great", model=nli, **LEARN).fit(TEXTS, targets)
    assert model.score(TEXTS, targets) > 0.9
    model.save(tmp_path / "model")
    predicted = EntailmentRegressor.load(tmp_path / "model").predict(TEXTS)
    assert (
        np.array_equal(predicted, model.predict(TEXTS))
        and -50 <= predicted.min() <= predicted.max() <= 1e5
    )


@pytest.mark.parametrize("kind", [EntailmentClassifier, EntailmentRegressor])
def test_the_help_explains_each_parameter(kind):
    assert [
        name for name in inspect.signature(kind).parameters if f" {name}: " not in kind.__doc__
    ] == []


def test_the_help_explains_each_attribute(fitted):
    names = [name for name in vars(fitted) if name.endswith("_")]
    assert len(names) == 7 and all(f" {name}: " in type(fitted).__doc__ for name in names)


def test_a_pickle_names_only_the_public_class_and_keeps_the_attributes(fitted):
    pickled = pickle.dumps(fitted)
    assert b"efl_fairseq.corpus" not in pickled and b"efl_fairseq.estimator." not in pickled
    again = pickle.loads(pickled)
    assert (again.recall_, again.outlier_label) == (fitted.recall_, "auto")


def test_it_says_which_classes_and_rows_need_work_in_the_labels_own_type(nli):
    rows = tickets(12)
    labels = [[*WORDS].index(row.label) for row in rows]
    labels[0] = 2
    model = EntailmentClassifier(model=nli, **LEARN).fit([row.text for row in rows], labels)
    assert {"index": 0, "text": rows[0].text, "label": 2, "likelier": 0} in model.suspects_
    assert {0, 2} in [set(pair["labels"]) for pair in model.confused_]
    assert model.recall_.keys() == {0, 1, 2} and 0 < model.recall_[2] < 1
    sizes = [point["rows"] for point in model.learning_curve_["points"]]
    assert sizes == sorted(sizes) and set(model.learning_curve_["neediest"]) <= {0, 1, 2}
