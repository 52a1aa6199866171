"""Offers training and prediction as scikit-learn estimators.

They train as `efl train` does. An entailment model judges whether a text implies each label's
description, a sentence encoder says which texts are alike, and a head is fitted on both. Once
fitted, an estimator holds its model in memory, and depends on no file.

Stored pickles name this module, so the public classes stay here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.corpus.descriptions import HIGH
from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.inputs import as_list
from efl_fairseq.corpus.spec import Kind
from efl_fairseq.corpus.targets import STORED, Targets, read_values
from efl_fairseq.errors import UserError
from efl_fairseq.estimator import parameters
from efl_fairseq.estimator.base import PRIOR, EntailmentEstimator, labelled_rows
from efl_fairseq.training.train import fit

NONE_OF_THESE = "none of these"


@dataclass(eq=False, repr=False, kw_only=True)
class EntailmentClassifier(ClassifierMixin, EntailmentEstimator):
    """Learns classes from a few texts of each, and from a sentence that describes each.

    Labels may be strings, numbers or booleans. For several labels a text, give lists of labels or
    an indicator matrix; predictions come in the same form.

    Args:
        descriptions: A dict from a label to a sentence that is true of its texts, or to a list of
            such sentences, of which the best is used.
        model: The entailment model: a zoo name, a Hub name or a folder. "auto" goes by the recipe
            and the texts' language. A trained model lends its checkpoints, and not its rows.
        template: Describes the other labels from their names, as in "It is about {}."
        pairs: Whether a row's two texts are a premise and a hypothesis. By default 2-tuples are,
            and a data frame's named columns are joined.
        recipe: "default", "instant" (tunes nothing), "fast" (no entailment), or "blend" or
            "paper" (fine-tune the entailment model).
        embedder: The sentence encoder: a name, a folder, "auto" or None.
        max_rows: The most rows to train on.
        max_minutes: A time limit for training, which is met by using fewer rows.
        epochs: The passes over the rows, for "blend" and "paper".
        learning_rate: The entailment model's, for "blend" and "paper".
        none_of_these: Whether to predict `outlier_label` for a text that is outside every class.
        effort: The share of texts that entailment reads, from 0 (fastest) to 1 (most accurate).
        device: "auto", "cpu", "cuda" or a torch device. It can be changed after fitting.
        precision: "auto", "fp32", "fp16", "bf16" or, after fitting, "int8".
        warm_start: Whether `fit` adds to the fitted model, as `partial_fit` does.
        random_state: The seed.
        verbose: Whether to show a progress bar.
        class_weight: How much each class's rows count: a dict by label, or "balanced".
        class_prior: How common each class is among new texts, where the rows do not show it: a
            dict by label, or a sequence in the order of `classes_`, on any scale.
        outlier_label: What to predict for a blank text, or one outside every class. With "auto",
            a model with `none_of_these` predicts "none of these", or -1 among numbers, and any
            other model predicts its commonest class.

    Attributes:
        classes_: The labels of `y`, sorted, or the columns of an indicator matrix. The columns of
            a matrix of two are numbered, as scorers would take two names for a binary task.
        estimate_: The likely `accuracy` on new texts, and its range from `low` to `high`.
        learning_curve_: Accuracy by number of rows (`points`), the `gain` to expect from twice the
            rows, whether it is `rising`, and the `neediest` classes. None if rows are too few.
        recall_: For each class, the share of its rows that are recognised when held out.
        confused_: The two `labels` and the number of `rows` of each pair that is confused most.
        suspects_: The rows that look mislabelled: `index` in `X`, `text`, `label` and `likelier`.
        ranking_: The AUC of each candidate description, best first.
        feature_names_in_: The columns of `X`, if it was a data frame.
        n_features_in_: The number of those columns.
    """

    class_weight: Any = None
    class_prior: Any = None
    outlier_label: Any = "auto"

    def fit(self, X: Any, y: Any, *, unlabelled: Any = None, sample_weight: Any = None) -> Self:
        """Learns the labels `y` of the texts `X`, and forgets earlier rows unless `warm_start`.

        Args:
            X: Texts or pairs: a list, an array, a pandas column or frame, or a data set's column.
            y: A label for each row. A row whose label is None or NaN is set aside.
            unlabelled: More texts, without labels, to learn from.
            sample_weight: How many ordinary rows each row counts for.
        """
        return self._fit(X, y, (), unlabelled, sample_weight, continuing=self.warm_start)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        *,
        unlabelled: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Adds rows or classes to the fitted model. A text that comes again takes its new label.

        Args:
            X, y, unlabelled, sample_weight: As for `fit`.
            classes: Labels that are meant, though they have no rows or look like a slip.
        """
        meant = () if classes is None else as_list(classes, "classes")
        return self._fit(X, y, meant, unlabelled, sample_weight, continuing=True)

    def _fit(
        self, X: Any, y: Any, meant: Any, unlabelled: Any, weights: Any, *, continuing: bool
    ) -> Self:
        continuing = continuing and self.__sklearn_is_fitted__()
        earlier = self._targets if continuing else Targets()
        given, labels = earlier.read(y)
        named = given.joined(earlier, meant)
        asked = parameters.for_classes(self.get_params(deep=False), named.classes)
        if not continuing and set(given.classes) - {*meant, *(asked["descriptions"] or ())}:
            given.check_discrete(len(labels))
        with self._options(continuing) as options:
            spec = self._classifier.spec if continuing else None
            options = replace(
                options,
                candidates=parameters.candidates(asked, named, meant, self.template, spec),
                class_weight=parameters.by_name(asked["class_weight"], named),
                unlabelled=unlabelled,
            )
            kind: Kind = "classification" if given.form == "single" else "multilabel"
            columns = given.names if given.form == "indicator" else ()
            rows, spec, options = self._prepare(X, labels, weights, kind, options, columns)
            targets = named.covering(spec.labels)
            if asked["class_prior"] is not None:
                shares = parameters.class_shares(asked["class_prior"], targets)
                options = replace(options, class_shares=shares)
            return self._adopt(fit(rows, spec, options).noting(**{STORED: targets.to_dict()}))

    def _adopt(self, classifier: Classifier, placed: tuple[str, str] | None = None) -> Self:
        self._targets = Targets.of_model(classifier.spec, classifier.about)
        self.classes_ = self._targets.array()
        super()._adopt(classifier, placed)
        value, estimate = self._targets.value, self.estimate_ or {}
        self.recall_ = {value(x): row["recall"] for x, row in estimate.get("recall", {}).items()}
        self.confused_ = [
            pair | {"labels": [*map(value, pair["labels"])]}
            for pair in estimate.get("confused", ())
        ]
        if curve := self.learning_curve_:
            self.learning_curve_ = curve | {"neediest": [*map(value, curve.get("neediest", ()))]}
        return self

    def _as_given(self, label: Label | None) -> Any:
        value = self._targets.value
        return [*map(value, label)] if isinstance(label, tuple) else value(label)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns the probabilities as [rows, classes], in the order of `classes_`.

        A blank text gets the classes' shares or, with several labels a text, zeros.
        """
        answers, model = self._answers(X), self._classifier
        probabilities = model.matrix(answers).astype(np.float64)
        probabilities[[answer.status == "empty" for answer in answers]] = model.about[PRIOR]
        probabilities = probabilities[:, [model.labels.index(x) for x in self._targets.names]]
        if self._targets.form == "single":
            return probabilities / probabilities.sum(1, keepdims=True)
        return probabilities

    def predict(self, X: Any) -> Any:
        """Returns each text's class, or its labels in the form that was fitted."""
        labels, targets = self._labels(X), self._targets
        if targets.form != "single":
            return targets.several(labels)
        if None not in labels:
            return np.array([*map(targets.value, labels)], dtype=self.classes_.dtype)
        outlier = self._outlier()
        values = [outlier if label is None else targets.value(label) for label in labels]
        are_numbers = self.classes_.dtype != object and not isinstance(outlier, str | None)
        return np.array(values, dtype=None if are_numbers else object)

    def _labels(self, X: Any) -> list[Label | None]:
        """Returns the model's labels, with None where `outlier_label` applies."""
        labels, model = [answer.label for answer in self._answers(X)], self._classifier
        abstains = self.outlier_label != "auto" or model.about.get("none_of_these")
        if abstains or self._targets.form != "single":
            return labels
        shares = dict(zip(model.labels, model.about[PRIOR], strict=True))
        commonest = max(self._targets.names, key=shares.__getitem__)
        return [commonest if label is None else label for label in labels]

    def _outlier(self) -> Any:
        """With "auto", it has the labels' own type, which scikit-learn's metrics need."""
        if self.outlier_label != "auto":
            return self.outlier_label
        if self.classes_.dtype == object:
            return NONE_OF_THESE
        return min(0, *self._targets.classes) - 1

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the accuracy on the rows with a label. Of several labels, all must be right."""
        check_is_fitted(self)
        given, truth = self._targets.read(y)
        if given.classes and (given.form == "single") != (self._targets.form == "single"):
            raise UserError("These labels have another form than those that were fitted.")
        truth, labels, weights = labelled_rows(truth, self._labels(X), sample_weight)
        return float(np.average([*map(self._targets.same, truth, labels)], weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class EntailmentRegressor(RegressorMixin, EntailmentEstimator):
    """Learns a score from a few texts. Predictions stay within the range of the training targets.

    Args:
        descriptions: A sentence that is true of texts with a high score, or a list of such
            sentences, of which the best is used. Pairs need none.
        model: The entailment model: a zoo name, a Hub name, a folder or "auto".
        template: Unused, as a score has no labels to describe.
        pairs: Whether a row's two texts are a pair. By default 2-tuples are.
        recipe: "default", "instant", "fast", "blend" or "paper", as for the classifier.
        embedder: The sentence encoder: a name, a folder, "auto" or None.
        max_rows: The most rows to train on.
        max_minutes: A time limit for training, which is met by using fewer rows.
        epochs: The passes over the rows, for "blend" and "paper".
        learning_rate: The entailment model's, for "blend" and "paper".
        none_of_these: Must be False, as a score has no classes to be outside of.
        effort: Unused, as entailment reads every text of a regression.
        device: "auto", "cpu", "cuda" or a torch device. It can be changed after fitting.
        precision: "auto", "fp32", "fp16", "bf16" or, after fitting, "int8".
        warm_start: Whether `fit` adds to the fitted model, as `partial_fit` does.
        random_state: The seed.
        verbose: Whether to show a progress bar.

    Attributes:
        estimate_: The likely range of Pearson's r on new texts, from `low` to `high`.
        learning_curve_: As for the classifier, or None.
        suspects_: The rows that look mislabelled: `index` in `X`, `text`, `label` and `likelier`.
        ranking_: The AUC of each candidate description, best first.
        feature_names_in_: The columns of `X`, if it was a data frame.
        n_features_in_: The number of those columns.
    """

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Learns the scores `y` of the texts `X`, and forgets earlier rows unless `warm_start`.

        Args:
            X: Texts or pairs: a list, an array, a pandas column or frame, or a data set's column.
            y: A number for each row. A row with None or NaN is set aside.
            sample_weight: How many ordinary rows each row counts for.
        """
        return self._fit(X, y, sample_weight, continuing=self.warm_start)

    def partial_fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Adds rows to the fitted model. A text that comes again takes its new score."""
        return self._fit(X, y, sample_weight, continuing=True)

    def _fit(self, X: Any, y: Any, weights: Any, *, continuing: bool) -> Self:
        given = self.descriptions or {}
        described = given if isinstance(given, Mapping) else {HIGH: given}
        candidates = {label: parameters.sentences(texts) for label, texts in described.items()}
        with self._options(continuing and self.__sklearn_is_fitted__()) as options:
            options = replace(options, candidates=candidates)
            rows, spec, options = self._prepare(X, read_values(y), weights, "regression", options)
            return self._adopt(fit(rows, spec, options))

    def predict(self, X: Any) -> np.ndarray:
        """Returns each text's score. A blank text gets the mean of the training targets."""
        scores = [answer.label for answer in self._answers(X)]
        (mean,) = self._classifier.about[PRIOR]
        return np.array([mean if score is None else score for score in scores], dtype=np.float64)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns R² on the rows that have a target."""
        truth, scores, weights = labelled_rows(read_values(y), self.predict(X), sample_weight)
        return float(r2_score(truth, scores, sample_weight=weights))
