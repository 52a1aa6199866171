"""The scikit-learn face."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from efl_fairseq.classifier import loading, pickling, storing
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import Answer
from efl_fairseq.corpus.dataset import assemble
from efl_fairseq.corpus.descriptions import HIGH
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.inputs import as_examples, as_list, by_name, column_names
from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.corpus.targets import STORED, Targets, read_values
from efl_fairseq.errors import UserError
from efl_fairseq.training import parameters
from efl_fairseq.training.continue_model import inherited_recipe, stored_model
from efl_fairseq.training.options import Options
from efl_fairseq.training.train import fit, prepare
from efl_fairseq.zoo.names import DEFAULT

logger = logging.getLogger(__name__)

# In a model's `about`: the names of the columns that it was fitted on.
COLUMNS = "python_columns"


class _EntailmentEstimator(BaseEstimator):
    """Once fitted, it holds its model in memory, and depends on no file."""

    def __init__(
        self,
        descriptions: Any = None,
        *,
        model: str | os.PathLike[str] = DEFAULT,
        template: str | None = None,
        pairs: bool | None = None,
        recipe: str = "default",
        embedder: str | os.PathLike[str] | None = "auto",
        max_rows: int | None = None,
        max_minutes: float | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        none_of_these: bool = False,
        effort: float | None = None,
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = 1,
        verbose: bool = False,
    ) -> None:
        self.descriptions = descriptions
        self.model = model
        self.template = template
        self.pairs = pairs
        self.recipe = recipe
        self.embedder = embedder
        self.max_rows = max_rows
        self.max_minutes = max_minutes
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.none_of_these = none_of_these
        self.effort = effort
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.verbose = verbose

    def _options(self) -> Options:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        return parameters.options_from(self.get_params(deep=False), int(seed) % 2**31)

    def _prepare(
        self, X: Any, labels: Sequence[Label | None], kind: Kind, options: Options, names: Any = ()
    ) -> tuple[list[Example], TaskSpec, Options]:
        rows = as_list(X, "texts")
        _check_lengths(rows, labels)
        tuples = all(isinstance(row, tuple) and len(row) == 2 for row in rows)
        pair = tuples if self.pairs is None else bool(self.pairs)
        texts = zip(as_examples(rows, pair=pair), labels, strict=True)
        data = assemble((replace(e, label=label) for e, label in texts), kind, known_labels=names)
        data = replace(data, labels=dict.fromkeys(names, 0) | data.labels)
        for warning in data.warnings:
            logger.warning(warning)
        if (more := options.unlabelled) is not None:
            more = as_examples(by_name(more, column_names(X)), pair=pair)
        options = replace(options, unlabelled=more, about={COLUMNS: column_names(X) or None})
        return prepare(data, options, self.template)

    def _adopt(self, classifier: Classifier, placed: tuple[str, str] | None = None) -> Self:
        """`placed` is the device and precision that it is known to be on."""
        self._classifier, self._placed = classifier, placed
        self.ranking_ = classifier.about.get("ranking", {})
        self.estimate_ = classifier.about.get("estimate")
        return self

    @property
    def predictor_(self) -> Classifier:
        """The model, as the parameters now ask for it."""
        check_is_fitted(self)
        asked = parameters.placement(self.device, self.precision)
        if asked != self._placed:
            self._classifier, self._placed = self._classifier.on(*asked), asked
        return self._classifier.with_effort(self.effort)

    def _answers(self, X: Any) -> list[Answer]:
        classifier = self.predictor_
        return classifier.answer_texts(by_name(X, classifier.about.get(COLUMNS) or ()))

    def _scored(self, X: Any, truth: Sequence[Any], weights: Any) -> tuple[list, list, Any]:
        """The truth, the labels and the weights of the rows that have a text and a target."""
        answers = self._answers(X)
        _check_lengths(answers, truth)
        kept = [i for i, a in enumerate(answers) if a.status != "empty" and truth[i] is not None]
        if not kept:
            raise UserError("No row has both a text and a label, so there is nothing to score.")
        weights = None if weights is None else np.asarray(weights)[kept]
        return [truth[i] for i in kept], [answers[i].label for i in kept], weights

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, keep_rows: bool = True
    ) -> None:
        """Writes a model folder, which the `efl` command takes too."""
        check_is_fitted(self)
        storing.save(
            *(self._classifier.with_effort(self.effort), Path(path).expanduser()),
            overwrite=overwrite,
            keep_rows=keep_rows,
            option="overwrite=True",
        )

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, device: Any = "auto", precision: str = "auto"
    ) -> Self:
        """Opens any trained model folder. A later `fit` continues from it."""
        place = str(Path(path).expanduser().absolute())
        stored = stored_model(place)
        if stored is None or (spec := stored.spec) is None:
            raise UserError(f"{path} holds no trained model. Check the path.")
        if (spec.kind == "regression") != issubclass(cls, RegressorMixin):
            raise UserError(f"{path} holds a {spec.kind} model. Load it with the other estimator.")
        recipe, asked = inherited_recipe(place), parameters.placement(device, precision)
        made = cls(model=place, pairs=spec.pair, recipe=recipe, device=device, precision=precision)
        return made._adopt(loading.load(place, device=asked[0], precision=asked[1]), asked)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if classifier := state.pop("_classifier", None):
            state["_files"] = pickling.to_files(classifier)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.pop("_files", None)
        # An earlier release's pickle lacks the later parameters.
        super().__setstate__(vars(type(self)()) | state)
        if files:
            self._adopt(pickling.from_files(files))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _check_lengths(texts: Sequence[Any], labels: Sequence[Any]) -> None:
    if len(texts) != len(labels):
        raise UserError(f"There are {len(texts)} texts and {len(labels)} labels. Give one each.")


class EntailmentClassifier(ClassifierMixin, _EntailmentEstimator):
    """Learns classes from a few texts of each. `descriptions` maps labels to sentences.

    Labels may be strings, numbers or booleans. For several labels a text, give lists of labels or
    an indicator matrix; predictions come in the same form. Texts given as 2-tuples are (premise,
    hypothesis) pairs. The other parameters are those of `efl train`.
    """

    def fit(self, X: Any, y: Any, *, unlabelled: Any = None, sample_weight: Any = None) -> Self:
        """`unlabelled` are more texts, without labels, to learn from."""
        parameters.check_even(sample_weight)
        if not isinstance(self.descriptions, Mapping | None):
            raise UserError("descriptions must be a dict from each label to its sentence.")
        options, described = self._options(), self.descriptions or {}
        start = stored_model(options.model)
        earlier = Targets.of_model(start.spec, start.about) if start and start.spec else Targets()
        given, labels = earlier.read(y)
        candidates = {
            (given if label in given.classes else earlier).name(label): parameters.sentences(texts)
            for label, texts in described.items()
        }
        rows, spec, options = self._prepare(
            *(X, labels, "classification" if given.form == "single" else "multilabel"),
            replace(options, candidates=candidates, unlabelled=unlabelled),
            given.names if given.form == "indicator" else (),
        )
        stored = {STORED: given.covering(spec.labels, earlier, described).to_dict()}
        return self._adopt(fit(rows, spec, options).noting(**stored))

    def _adopt(self, classifier: Classifier, placed: tuple[str, str] | None = None) -> Self:
        self._targets = targets = Targets.of_model(classifier.spec, classifier.about)
        strings = all(isinstance(value, str) for value in targets.classes)
        self.classes_ = np.array(targets.classes, dtype=object if strings else None)
        return super()._adopt(classifier, placed)

    def predict_proba(self, X: Any) -> np.ndarray:
        """[rows, classes], in the order of `classes_`. A row without text is all NaN."""
        model = self.predictor_
        columns = [model.labels.index(name) for name in self._targets.names]
        found = model.matrix(self._answers(X))[:, columns].astype(np.float64)
        return found / found.sum(1, keepdims=True) if self._targets.form == "single" else found

    def predict(self, X: Any) -> Any:
        """A row without text, or outside every class, gets None, or no labels of several."""
        labels, targets = [answer.label for answer in self._answers(X)], self._targets
        if targets.form == "single":
            value = dict(zip(targets.names, targets.classes, strict=True))
            found = [None if label is None else value[str(label)] for label in labels]
            return np.array(found, dtype=object if None in found else self.classes_.dtype)
        known = self._classifier.labels
        marks = indicators([label or () for label in labels], known)
        marks = marks[:, [known.index(name) for name in targets.names]]
        if targets.form == "indicator":
            return marks.astype(int)
        return [self.classes_[row].tolist() for row in marks]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. With several labels a text, all of them must be right."""
        check_is_fitted(self)
        targets = self._targets
        truth, labels, weights = self._scored(X, targets.truth(y), sample_weight)
        return float(np.average(list(map(targets.same, truth, labels)), weights=weights))


class EntailmentRegressor(RegressorMixin, _EntailmentEstimator):
    """Learns a score from a few texts. Predictions stay within the range of the training targets.

    `descriptions` is one sentence that is true of texts with a high score. Pairs need none.
    """

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        parameters.check_even(sample_weight)
        given = self.descriptions or {}
        described = given if isinstance(given, Mapping) else {HIGH: given}
        candidates = {label: parameters.sentences(texts) for label, texts in described.items()}
        options = replace(self._options(), candidates=candidates)
        return self._adopt(fit(*self._prepare(X, read_values(y), "regression", options)))

    def predict(self, X: Any) -> np.ndarray:
        """NaN for a row without text."""
        return np.array([answer.label for answer in self._answers(X)], dtype=np.float64)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²."""
        truth, found, weights = self._scored(X, read_values(y), sample_weight)
        return float(r2_score(truth, found, sample_weight=weights))
