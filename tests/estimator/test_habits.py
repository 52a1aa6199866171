"""What people who know scikit-learn do, and what they expect of it."""

import logging
import pickle
import shutil
import sys
import unicodedata

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import cross_val_score

from efl_fairseq import EntailmentClassifier, EntailmentRegressor, UserError
from tests.tiny import WORDS, tickets

TEXTS = [row.text for row in tickets()]
LABELS = [row.label for row in tickets()]
BILLING = [label == "billing" for label in LABELS]


@pytest.fixture
def new(nli):
    return lambda *described, **more: EntailmentClassifier(
        *described, **{"model": nli, "recipe": "instant"} | more
    )


@pytest.fixture
def saved(new, tmp_path):
    new().fit(TEXTS, LABELS).save(tmp_path / "m")
    return tmp_path / "m"


def test_a_loaded_model_outlives_its_folder(new, saved, tmp_path):
    loaded = EntailmentClassifier.load(saved)
    expected = loaded.predict_proba(TEXTS)
    for file in saved.rglob("*.safetensors"):
        with file.open("r+b") as weights:
            weights.write(bytes(file.stat().st_size))
    shutil.rmtree(saved)
    new().fit(TEXTS, BILLING).save(saved)
    loaded.save(tmp_path / "again")
    copies = EntailmentClassifier.load(tmp_path / "again"), pickle.loads(pickle.dumps(loaded))
    for each in (loaded, *copies):
        assert np.array_equal(each.predict_proba(TEXTS), expected)


def test_paths_are_kept_whole_and_may_start_at_home(saved, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    loaded = EntailmentClassifier.load("m")
    monkeypatch.chdir(saved)
    loaded.partial_fit(["please today"], ["other"]).save("~/n")
    assert EntailmentClassifier.load("~/n").classes_.tolist() == [*WORDS, "other"]
    assert loaded.recipe == "instant" and not (saved / "~").exists()


@pytest.mark.parametrize(("keys", "kind"), [((1, 0), bool), ((True, False), int)])
def test_equal_labels_are_one_class(new, keys, kind):
    described = dict(zip(keys, ("It is a bill.", "It is not."), strict=True))
    model = new(described).fit(TEXTS, [*map(kind, BILLING)])
    assert model.classes_.tolist() == [0, 1] and model.classes_.dtype == kind
    assert set(model._classifier.spec.descriptions) == set(described.values())


def test_spellings_of_a_label_are_one_class(new, saved):
    assert new({"Billing": "Money."}).fit(TEXTS, LABELS).classes_.tolist() == [*WORDS]
    upper = [label.upper() for label in LABELS]
    again = EntailmentClassifier.load(saved).partial_fit(TEXTS, upper)
    assert again.predict(TEXTS).tolist() == LABELS and again.score(TEXTS, upper) == 1
    for spellings in (["a", "a", "A", "b"], ["1", "1", "1.0", "2"], ["a ", "a ", " a", "b"]):
        assert new().fit(TEXTS, spellings * 3).classes_.tolist() == spellings[::3]


def test_a_refused_refit_is_quick_and_keeps_the_model(saved, monkeypatch):
    model = EntailmentClassifier.load(saved)
    monkeypatch.setattr("efl_fairseq.estimator.fit", lambda *_: pytest.fail("It trained."))
    with pytest.raises(UserError, match="mix strings and numbers"):
        model.partial_fit(["one", "two"], [0, 1])
    assert model.predict(TEXTS).tolist() == LABELS


def test_texts_are_read_as_the_command_reads_them(efl, saved, tmp_path):
    texts = ["  my café refund ", unicodedata.normalize("NFD", "my café refund"), "", "late"]
    pd.DataFrame({"id": range(4), "text": texts}).to_csv(tmp_path / "in.csv", index=False)
    rows, model = efl.lines("predict", saved, tmp_path / "in.csv"), EntailmentClassifier.load(saved)
    model.set_params(outlier_label=None)
    assert model.predict(texts).tolist() == [row["label"] for row in rows]
    probabilities = model.predict_proba(texts)
    assert rows[2]["label"] is None and probabilities[2] == pytest.approx([1 / 3] * 3)
    for index in (0, 1, 3):
        assert probabilities[index] == pytest.approx(
            [rows[index]["scores"][x] for x in WORDS], abs=1e-5
        )


def test_columns_are_matched_by_name(new, tmp_path):
    frame = pd.DataFrame({"a": TEXTS, "b": TEXTS[::-1]})
    new().fit(frame, LABELS).save(tmp_path / "m")
    model = EntailmentClassifier.load(tmp_path / "m")
    assert np.array_equal(model.predict_proba(frame[["b", "a"]]), model.predict_proba(frame))
    with pytest.raises(UserError, match="same columns"):
        model.predict(frame[["b"]])


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "epochs": (2.0, 1.5, True, "3", 0),
        "learning_rate": (float("inf"), float("nan"), "1e-5"),
        "max_minutes": ("1", -1),
        "max_rows": (6.5,),
        "model": (None, 3),
        "embedder": (True,),
        "template": (3,),
        "recipe": (None, ["fast"]),
        "effort": (2, "1"),
        "pairs": ("yes",),
        "device": (1.5, 99, "tpu"),
        "precision": (16,),
    }.items(),
)
def test_a_wrong_parameter_is_named(new, name, values):
    for value in values:
        with pytest.raises(UserError, match=name):
            new(**{"recipe": "blend", name: value}).fit(TEXTS, LABELS)


def test_numpy_numbers_and_torch_devices_serve(new):
    for device in (torch.device("cpu"), -1, None):
        model = new(device=device, max_rows=np.int64(9)).fit(TEXTS, LABELS)
        assert model.estimate_["rows"] == 9


def test_fits_in_threads_are_those_of_one(new):
    rows, state = tickets(18), (sys.stderr, [*logging.getLogger().handlers])
    data = [row.text for row in rows], [row.label for row in rows]
    alone = cross_val_score(new(), *data, cv=3, scoring="neg_log_loss")
    with joblib.parallel_config("threading"):
        together = cross_val_score(new(), *data, cv=3, n_jobs=3, scoring="neg_log_loss")
    assert together == pytest.approx(alone, abs=1e-4)
    assert state == (sys.stderr, logging.getLogger().handlers)


def test_tuning_works_in_a_thread_without_gradients_and_is_silent(nli, capsys):
    def fit():
        with torch.no_grad():
            model = EntailmentClassifier(
                model=nli, recipe="blend", embedder=None, epochs=40, learning_rate=2e-3
            )
            return model.fit(TEXTS, LABELS)

    state = torch.get_rng_state().tolist(), [*logging.getLogger().handlers]
    (model,) = joblib.Parallel(2, backend="threading")([joblib.delayed(fit)()])
    assert model.score(TEXTS, LABELS) == 1
    assert state == (torch.get_rng_state().tolist(), logging.getLogger().handlers)
    assert capsys.readouterr() == ("", "")


def test_missing_labels_are_set_aside_in_every_form(new, nli):
    numbers = [None, *([*WORDS].index(label) for label in LABELS[1:])]
    whole = pd.Series(numbers, dtype="Int64")
    for y in (whole, whole.astype("category"), pd.Categorical(numbers)):
        model = new().fit(TEXTS, y)
        assert model.predict(TEXTS).dtype.kind == "i" and model.score(TEXTS, y) == 1
    halves = [None if number is None else number + 0.5 for number in numbers]
    assert new().fit(TEXTS, halves).score(TEXTS, halves) == 1
    scores = EntailmentRegressor("It is high.", model=nli, recipe="instant").fit(TEXTS, halves)
    assert scores.score(TEXTS, halves) == pytest.approx(scores.score(TEXTS[1:], halves[1:]))
    assert scores.predict([""]) == pytest.approx([np.mean(halves[1:])])

    lists = [None, *([label] for label in LABELS[1:])]
    matrix = np.array([[np.nan] * 3, *(np.eye(3)[number] for number in numbers[1:])])
    for y in (lists, matrix):
        model = new().fit(TEXTS, y)
        assert model.estimate_["rows"] == 11 and model.score(TEXTS, y) == 1


def test_the_precision_and_the_effort_follow_set_params(saved):
    model = EntailmentClassifier.load(saved)
    exact = model.predict_proba(TEXTS)
    for change in ({"precision": "int8"}, {"precision": "auto", "effort": 1}):
        assert 0 < np.abs(model.set_params(**change).predict_proba(TEXTS) - exact).max() < 0.5
    assert np.array_equal(model.set_params(effort=None).predict_proba(TEXTS), exact)
