"""Holds what the classifier and the regressor share: parameters, reading rows, saving, loading."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from efl_fairseq.classifier import loading, storing
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import Answer
from efl_fairseq.corpus import inputs
from efl_fairseq.corpus.cells import counted
from efl_fairseq.corpus.dataset import assemble
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.estimator import parameters
from efl_fairseq.files import temporary_folder
from efl_fairseq.training.options import Options
from efl_fairseq.training.train import prepare

logger = logging.getLogger(__name__)

# In a model's `about`: the columns that it was fitted on, and its answer to a row without text.
COLUMNS, PRIOR = "python_columns", "python_prior"


@dataclass(eq=False, repr=False)
class EntailmentEstimator(BaseEstimator):
    """The public classes document these parameters."""

    descriptions: Any = None
    _: KW_ONLY
    model: str | os.PathLike[str] = "auto"
    template: str | None = None
    pairs: bool | None = None
    recipe: str = "default"
    embedder: str | os.PathLike[str] | None = "auto"
    max_rows: int | None = None
    max_minutes: float | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    none_of_these: bool = False
    effort: float | None = None
    device: Any = "auto"
    precision: str = "auto"
    warm_start: bool = False
    random_state: Any = 1
    verbose: bool = False

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        keep_rows: bool = True,
        slim: bool = False,
    ) -> None:
        """Writes a model folder, which `load` and the `efl` command take.

        Args:
            path: The new folder.
            overwrite: Whether it may replace another model.
            keep_rows: Whether to store the training rows, which continuing and explanations need.
            slim: Whether to leave out the weights that `load` can fetch from the Hugging Face Hub.
        """
        check_is_fitted(self)
        place, model = Path(path).expanduser(), self._classifier.with_effort(self.effort)
        if place.resolve() == getattr(self, "_loaded_from", None):
            _check_no_row_is_lost(place, model)
        storing.save(
            model,
            place,
            overwrite=overwrite,
            keep_rows=keep_rows,
            slim=slim,
            option="overwrite=True",
        )

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool = True,
        slim: bool = True,
        keep_rows: bool = False,
        token: str | None = None,
        commit_message: str | None = None,
    ) -> str:
        """Uploads the model to the Hugging Face Hub, and returns its address.

        Args:
            repo_id: The name, as "user/model", by which `load` then finds it.
            private: Whether the repository is hidden from others.
            slim: As for `save`.
            keep_rows: Whether to upload the training rows too.
            token: A Hub token, if not the one of `hf auth login`.
            commit_message: The text of the Hub's commit.
        """
        check_is_fitted(self)
        return storing.push_to_hub(
            self._classifier.with_effort(self.effort),
            repo_id,
            private=private,
            slim=slim,
            keep_rows=keep_rows,
            token=token,
            commit_message=commit_message,
        )

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, device: Any = "auto", precision: str = "auto"
    ) -> Self:
        """Returns a fitted estimator, whose parameters are those that the model was trained with.

        `partial_fit` adds to what it knows. `fit` starts afresh, and so does a clone.

        Args:
            path: Any trained model's folder, or its name on the Hugging Face Hub.
            device: As for the constructor.
            precision: As for the constructor.
        """
        place = Path(path).expanduser()
        source = str(place.resolve()) if place.exists() else os.fspath(path)
        stored = storing.Stored.find(source)
        if stored is None or (spec := stored.spec) is None:
            raise UserError(f"{path} holds no trained model. Check the path.")
        if (spec.kind == "regression") != issubclass(cls, RegressorMixin):
            raise UserError(f"{path} holds a {spec.kind} model. Load it with the other estimator.")
        placed = parameters.placement(device, precision)
        trained_with = parameters.of_model(stored, spec, source)
        loaded = cls(**trained_with, device=device, precision=precision)
        loaded._loaded_from = Path(source)
        return loaded._adopt(loading.load(source, device=placed[0], precision=placed[1]), placed)

    @contextmanager
    def _options(self, continuing: bool) -> Iterator[Options]:
        """Yields what to train with. A model is continued from a folder, so it is saved first."""
        options = parameters.options_from(self.get_params(deep=False))
        if not continuing:
            if hasattr(self, "_loaded_from"):
                logger.warning("fit forgets what the loaded model knew. partial_fit adds to it.")
            yield options
            return
        with temporary_folder() as scratch:
            storing.save(self._classifier, folder := scratch / "model")
            yield replace(options, model=str(folder), warm_start=True)

    def _prepare(
        self,
        X: Any,
        labels: Sequence[Label | None],
        weights: Any,
        kind: Kind,
        options: Options,
        columns: tuple[str, ...] = (),
    ) -> tuple[list[Example], TaskSpec, Options]:
        """Returns the arguments of training. `columns` are the labels of an indicator matrix."""
        pair, known = self.pairs, columns
        if options.warm_start:
            X = inputs.by_name(X, self._classifier.about.get(COLUMNS) or ())
            pair, known = self._classifier.spec.pair, (*self._classifier.labels, *columns)
        cells, names = inputs.as_list(X, "texts"), inputs.column_names(X)
        _check_lengths(cells, labels)
        pair = inputs.are_pairs(cells, names) if pair is None else bool(pair)
        weights = parameters.row_weights(weights, len(cells))
        rows = [
            replace(row, label=labels[index], weight=weights[index], row=index + 1)
            for index, row in enumerate(inputs.as_examples(cells, pair=pair))
        ]
        data = assemble(rows, kind, known_labels=known)
        for warning in data.warnings:
            logger.warning(warning)
        if (unlabelled := options.unlabelled) is not None:
            unlabelled = inputs.as_examples(inputs.by_name(unlabelled, names), pair=pair)
        return prepare(
            replace(data, labels=dict.fromkeys(columns, 0) | data.labels, roles={"label": columns}),
            replace(options, unlabelled=unlabelled, about={COLUMNS: names or None}),
            self.template,
        )

    def _adopt(self, classifier: Classifier, placed: tuple[str, str] | None = None) -> Self:
        """Takes a model as the fitted one. `placed` is the device and precision that it is on."""
        about = classifier.about
        self._classifier = classifier.noting(**{PRIOR: about.get(PRIOR) or _prior(classifier)})
        self._placed = placed
        self.ranking_ = about.get("ranking", {})
        self.estimate_ = about.get("estimate")
        self.learning_curve_ = about.get("learning_curve")
        self.suspects_ = [
            {
                "index": row.row - 1 if row.row else None,  # An earlier fit's row has none.
                "text": row.text,
                "label": self._as_given(row.label),
                "likelier": self._as_given(likelier),
            }
            for row, likelier in classifier.suspects
        ]
        return self

    def _as_given(self, label: Label | None) -> Any:
        """Returns a model's label in the type that it was given in."""
        return label

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns of the data frame that was fitted."""
        if not (columns := self._classifier.about.get(COLUMNS)):
            raise AttributeError("It was not fitted on a data frame with named columns.")
        return np.array(columns, dtype=object)

    @property
    def n_features_in_(self) -> int:
        """The number of those columns."""
        return len(self.feature_names_in_)

    def _answers(self, X: Any) -> list[Answer]:
        """Asks the model, on the device and with the effort that the parameters now name."""
        check_is_fitted(self)
        asked = parameters.placement(self.device, self.precision)
        if asked != self._placed:
            self._classifier, self._placed = self._classifier.on(*asked), asked
        classifier = self._classifier.with_effort(self.effort)
        return classifier.answer_texts(inputs.by_name(X, classifier.about.get(COLUMNS) or ()))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_classifier")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name in ("_targets", "_loaded_from"):
            state.pop(name, None)
        if classifier := state.pop("_classifier", None):
            state["_files"] = loading.to_files(classifier)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.pop("_files", None)
        # A pickle of 0.1 lacks the later parameters, and answered None where no class applied.
        defaults = type(self)().get_params()
        if "outlier_label" in defaults:
            defaults["outlier_label"] = None
        super().__setstate__(defaults | state)
        if files:
            self._adopt(loading.from_files(files)).suspects_ = state.get("suspects_", [])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        return tags


def labelled_rows(truth: Sequence[Any], predicted: Any, weights: Any) -> tuple[list, list, list]:
    """Returns the targets, the predictions and the weights of the rows that have a target."""
    _check_lengths(predicted, truth)
    weights = parameters.row_weights(weights, len(truth))
    kept = [index for index, target in enumerate(truth) if target is not None]
    if not kept:
        raise UserError("No row has a label, so there is nothing to score.")
    return [truth[i] for i in kept], [predicted[i] for i in kept], [weights[i] for i in kept]


def _check_lengths(texts: Sequence[Any], labels: Sequence[Any]) -> None:
    if len(texts) != len(labels):
        raise UserError(f"There are {len(texts)} texts and {len(labels)} labels. Give one each.")


def _prior(classifier: Classifier) -> list[float]:
    """Returns what is known of a blank text: the class shares, the mean score, or no label."""
    spec, rows = classifier.spec, classifier.rows or ()
    if spec.value_range:
        scores = [row.label for row in rows if isinstance(row.label, float | int)]
        return [float(np.mean(scores or spec.value_range))]
    if spec.kind == "multilabel":
        return [0.0] * len(spec.labels)
    # One more row of each class, so that none is impossible.
    counts = Counter([*spec.labels, *(row.label for row in rows)])
    stated = classifier.about.get("class_shares") or counts
    shares = [stated[label] for label in spec.labels]
    return [share / sum(shares) for share in shares]


def _check_no_row_is_lost(folder: Path, classifier: Classifier) -> None:
    """Keeps `load`, `fit` and `save` from replacing a model by one that lacks its rows."""
    stored = storing.Stored.find(folder)
    rows = (stored.rows() if stored else None) or ()
    if lost := {row.digest() for row in rows} - {row.digest() for row in classifier.rows or ()}:
        raise UserError(
            f"{folder} holds {counted(len(lost), 'row')} that this model lacks, as fit starts "
            "afresh. Add rows with partial_fit, or save it to another place."
        )
