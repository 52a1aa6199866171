"""The estimators inside scikit-learn's own meta-estimators and scorers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.metrics import accuracy_score, classification_report
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score, cross_validate
from sklearn.utils import get_tags

import efl_fairseq.estimator
from efl_fairseq import EntailmentClassifier, EntailmentRegressor, UserError
from tests.tiny import WORDS, tickets

TEXTS = [row.text for row in tickets(6)]
LABELS = [row.label for row in tickets(6)]
UNSEEN = [row.text for row in tickets(5, seed=3)]
SENTENCES = ["It is about money.", "It is about a parcel.", "It is about signing in."]
# Not in sorted order, which is the order of scikit-learn's codes.
DESCRIBED = dict(reversed([*zip(WORDS, SENTENCES, strict=True)]))


@pytest.fixture(scope="module")
def new(nli):
    return lambda *described, **more: EntailmentClassifier(
        *described, **{"model": nli, "recipe": "instant"} | more
    )


@pytest.fixture
def trainings(monkeypatch):
    """The rows, the task and the options of each training."""
    seen, fit = [], efl_fairseq.estimator.fit
    monkeypatch.setattr(efl_fairseq.estimator, "fit", lambda *x: seen.append(x) or fit(*x))
    return seen


@pytest.mark.parametrize("classes", [[*WORDS], [1, 2, 3], [-1, 0, 1]])
def test_each_class_keeps_its_description_and_weight_when_labels_are_encoded(
    new, trainings, classes
):
    model = new(dict(zip(classes, SENTENCES, strict=True)), class_weight={classes[2]: 3})
    probabilities = cross_val_predict(model, TEXTS, classes * 6, cv=2, method="predict_proba")
    assert probabilities.shape == (18, 3) and len(trainings) == 2
    for rows, spec, options in trainings:
        said = dict(zip(spec.labels, spec.descriptions, strict=True))
        assert all(said[row.label] == SENTENCES[TEXTS.index(row.text) % 3] for row in rows)
        assert [said[label] for label in options.class_weight] == SENTENCES[2:]


def test_codes_that_could_mean_other_labels_are_refused(new):
    for described in ({"login": "In."}, DESCRIBED | {"other": "Else."}):
        with pytest.raises(UserError, match="describe every class and no other"):
            cross_val_predict(new(described), TEXTS, LABELS, cv=2, method="predict_proba")
    with pytest.raises(UserError, match="strings of digits"):
        new({str(n): f"It is {n}." for n in range(18)}).fit(TEXTS, range(18))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: VotingClassifier([("efl", model)]),
        lambda model: VotingClassifier([("efl", model)], voting="soft"),
        lambda model: StackingClassifier([("efl", model)], cv=2),
        lambda model: BaggingClassifier(model, n_estimators=2, random_state=0),
        lambda model: CalibratedClassifierCV(model, cv=2, ensemble=False),
        lambda model: GridSearchCV(
            model, {"class_weight": [None, "balanced"]}, scoring="neg_log_loss", cv=2
        ),
    ],
)
def test_a_meta_estimator_learns(new, wrap):
    column = np.array(TEXTS)[:, None]
    assert accuracy_score(LABELS, wrap(new(DESCRIBED)).fit(column, LABELS).predict(column)) > 0.8


@pytest.mark.parametrize("none_of_these", [False, True])
@pytest.mark.parametrize("labels", [LABELS, [0, 1, 2] * 6])
def test_scorers_work_with_blank_and_outside_texts(new, none_of_these, labels):
    texts = ["", *TEXTS[1:-1], None]
    model = new({**dict(zip(labels, SENTENCES, strict=False))}, none_of_these=none_of_these)
    scorers = ("accuracy", "f1_macro", "neg_log_loss", "roc_auc_ovr")
    result = cross_validate(model, texts, labels, cv=2, scoring=scorers, error_score="raise")
    assert all(np.isfinite(result[f"test_{name}"]).all() for name in scorers)

    predicted = model.fit(texts, labels).predict(texts)
    assert "macro avg" in classification_report(labels, predicted, zero_division=0)
    assert model.score(texts, labels) == accuracy_score(labels, predicted)
    outlier = "none of these" if labels is LABELS else -1
    assert predicted[0] == (outlier if none_of_these else labels[1])
    assert model.set_params(outlier_label=None).predict([""]).tolist() == [None]


def test_a_blank_text_does_not_spoil_a_regressions_score(nli):
    model = EntailmentRegressor("It is high.", model=nli, recipe="instant")
    assert np.isfinite(
        cross_val_score(model, ["", *TEXTS[1:]], [0, 1, 2] * 6, cv=2, scoring="r2")
    ).all()


@pytest.mark.parametrize("wrap", [np.array, lambda rows: pd.DataFrame(rows, columns=["a", "b"])])
def test_a_matrix_of_two_labels_is_not_a_binary_task(new, wrap):
    matrix = wrap([[1, 0], [0, 1], [1, 1]] * 6)
    scores = cross_val_score(new(), TEXTS, matrix, cv=2, scoring="roc_auc", error_score="raise")
    assert scores.mean() > 0.5 and get_tags(new()).classifier_tags.multi_label


def test_a_clone_of_a_loaded_model_forgets_its_rows(new, trainings, tmp_path):
    fresh = new(DESCRIBED, class_weight="balanced", random_state=5)
    clone(fresh).fit(TEXTS, LABELS).save(tmp_path / "m")
    expected = cross_val_predict(fresh, TEXTS, LABELS, cv=2, method="predict_proba")
    loaded = EntailmentClassifier.load(tmp_path / "m").set_params(warm_start=True)
    for model in (loaded, clone(fresh).set_params(model=tmp_path / "m")):
        probabilities = cross_val_predict(model, TEXTS, LABELS, cv=2, method="predict_proba")
        assert probabilities == pytest.approx(expected, abs=1e-4) and len(trainings[-1][0]) == 9


def test_fit_forgets_and_cannot_replace_the_rows_that_it_forgot(new, tmp_path):
    new().fit(TEXTS, LABELS).save(tmp_path / "m")
    model = EntailmentClassifier.load(tmp_path / "m").fit(UNSEEN[:2], ["x", "y"])
    assert model.classes_.tolist() == ["x", "y"]
    with pytest.raises(UserError, match=r"18 rows that this model lacks.*partial_fit"):
        model.save(tmp_path / "m", overwrite=True)


def test_continuing_adds_corrects_and_reads_rows_as_the_models_task(new, nli, trainings):
    model = new(warm_start=True).fit(TEXTS, LABELS, sample_weight=[2] + [1] * 17)
    with pytest.raises(UserError, match="'biling' in row 1 looks like 'billing'"):
        model.fit(TEXTS[:1], ["biling"])
    assert "biling" in model.partial_fit(TEXTS[:1], ["biling"], classes=["biling"]).classes_
    assert model.fit(TEXTS[:1], ["login"]).classes_.tolist() == [*WORDS]
    rows, _, options = trainings[-1]
    assert len(rows) == 18 and (rows[-1].text, rows[-1].label, rows[-1].weight) == (
        TEXTS[0],
        "login",
        2,
    )
    assert options.corrections == {rows[-1].digest()}

    tags = new().fit(TEXTS, np.eye(3, dtype=int)[[0, 1, 2] * 6]).partial_fit(UNSEEN[:1], [0])
    assert tags.predict(UNSEEN).shape == (15, 3) and len(trainings[-1][0]) == 19
    tags.fit(TEXTS, pd.DataFrame({"a": [1, 0] * 9, "b": [0, 1] * 9}))
    tags.partial_fit(TEXTS[:2], pd.DataFrame({"c": [1, 0]}))
    assert [row.label for row in trainings[-1][0][-2:]] == [("a", "c"), ("b",)]
    scores = EntailmentRegressor(model=nli, recipe="instant").fit(TEXTS, [0, 1, 2] * 6)
    assert scores.partial_fit(UNSEEN[:1], [1]) and len(trainings[-1][0]) == 19


def test_weights_and_priors_move_the_answers(new):
    def login(model, **more):
        return model.fit(TEXTS, LABELS, **more).predict_proba(UNSEEN)[:, 2].mean()

    usual, weighted = login(new()), login(new(class_weight={"login": 9}))
    assert weighted > usual
    assert login(new(), sample_weight=[1, 1, 9] * 6) == pytest.approx(weighted, abs=1e-4)
    by_label = login(new(class_prior={"login": 90, "billing": 5, "delivery": 5}))
    assert by_label > usual + 0.02
    assert login(new(class_prior=np.array([0.05, 0.05, 0.9]))) == pytest.approx(by_label, abs=1e-4)


def test_a_row_without_weight_is_as_good_as_absent(new):
    wrong = new().fit([*TEXTS, UNSEEN[0]], [*LABELS, "login"], sample_weight=[1] * 18 + [0])
    assert wrong.predict_proba(UNSEEN) == pytest.approx(
        new().fit(TEXTS, LABELS).predict_proba(UNSEEN), abs=1e-4
    )


@pytest.mark.parametrize(
    ("parameters", "weights", "message"),
    [
        ({}, [1, 2], "sample_weight"),
        ({}, [-1] * 18, "sample_weight"),
        ({}, ["a"] * 18, "sample_weight"),
        ({"class_weight": {"logon": 2}}, None, "'logon', which no row has"),
        ({"class_weight": "even"}, None, "class_weight"),
        ({"class_prior": [1, 2]}, None, "each of the 3 classes"),
        ({"class_prior": {"login": 1}}, None, "no share for 'billing'"),
    ],
)
def test_wrong_weights_are_refused(new, parameters, weights, message):
    with pytest.raises(UserError, match=message):
        new(**parameters).fit(TEXTS, LABELS, sample_weight=weights)


def test_the_model_that_is_named_is_used(new, monkeypatch):
    def stop(rows, spec, options):
        raise UserError(f"model={options.model}")

    monkeypatch.setattr(efl_fairseq.estimator, "fit", stop)
    for name, used in (("roberta.large.mnli", "roberta.large.mnli"), ("auto", "None")):
        with pytest.raises(UserError, match=f"model={used}"):
            new(model=name).fit(["他是第一个被邀请的人。", "这种体验很好。"], [0, 1])
