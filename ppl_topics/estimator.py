"""Every model as a scikit-learn estimator."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics import r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, column_or_1d, validate_data

from ppl_topics import catalog
from ppl_topics.corpus import Corpus
from ppl_topics.corpus.checks import checked_column, is_missing
from ppl_topics.corpus.vocabulary import column_sums
from ppl_topics.errors import InputError
from ppl_topics.evaluation.held_out import completion, held_log_probs
from ppl_topics.inference import Engine
from ppl_topics.models import LabeledLDA, TopicModel
from ppl_topics.models.supervised import Supervised

#: `model__alpha` is the entry "alpha" of `model_settings`, and so on.
_NESTED = {"model": "model_settings", "engine": "engine_settings", "preprocessing": "preprocessing"}


class TopicEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Any topic model as a scikit-learn transformer, and a supervised one as a classifier or regressor too.

    It takes word counts, texts, token lists or a frame with a text column, and gives (D, K) topic proportions. Once
    fitted it has `fit_`, the library's `Fit`, and `components_`, its (K, V) probabilities.

    Args:
        model: A name such as "lda", or a `TopicModel`.
        num_topics: Left out, the model's default.
        engine: A name such as "svi", or an engine. Left out, the model's own.
        model_settings: The model's keywords. A search reaches them as in `model__alpha`.
        engine_settings: The engine's keywords. A search reaches them as in `engine__sweeps`.
        preprocessing: Options of `Corpus.from_texts` or `from_frame`. A search reaches `preprocessing__min_df`.
        vocabulary: The words of a matrix's columns, which seed words and taxonomies need; without it they are x0, x1,
            ... For texts, the words to count.
        layer: Which layer of a deep model `transform` and `components_` give.
        random_state: The seed.
        threads: By default every core. With `n_jobs` in a search, set it to 1.
        progress: Show progress on standard error.

    Examples:
        >>> pt.TopicEstimator("lda", 3, engine_settings={"sweeps": 20}).fit_transform(corpus.texts).shape
        (331, 3)
    """

    def __init__(
        self,
        model: str | TopicModel = "lda",
        num_topics: Any = None,
        *,
        engine: str | Engine | None = None,
        model_settings: Mapping[str, Any] | None = None,
        engine_settings: Mapping[str, Any] | None = None,
        preprocessing: Mapping[str, Any] | None = None,
        vocabulary: Iterable[str] | None = None,
        layer: int = 0,
        random_state: Any = 0,
        threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.model, self.num_topics, self.engine = model, num_topics, engine
        self.model_settings, self.engine_settings, self.preprocessing = model_settings, engine_settings, preprocessing
        self.vocabulary, self.layer = vocabulary, layer
        self.random_state, self.threads, self.progress = random_state, threads, progress

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        for prefix, name in _NESTED.items():
            if deep and isinstance(params[name], Mapping):
                params |= {f"{prefix}__{key}": value for key, value in params[name].items()}
        return params

    def set_params(self, **params: Any) -> Self:
        nested = {key: value for key, value in params.items() if "__" in key and key.split("__")[0] in _NESTED}
        super().set_params(**{key: value for key, value in params.items() if key not in nested})
        for key, value in nested.items():
            prefix, _, setting = key.partition("__")
            setattr(self, _NESTED[prefix], {**(getattr(self, _NESTED[prefix]) or {}), setting: value})
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` holds the labels of a supervised model. The others ignore it."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        model, engine, corpus = self._model(), self._engine(), self._training_corpus(X)
        if self._supervised() and (y is not None or corpus.labels is None):
            corpus = corpus.with_data(self._labels(y))
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)
        fit = catalog.fit(model, corpus, engine, seed=int(seed), threads=self.threads, progress=self.progress)
        self.components_, self.word_counts_ = fit.topic_word(self.layer), column_sums(corpus.counts)[1]
        self.fit_, self._n_features_out = fit, len(self.components_)
        if self._task() == "classifier":
            classes = fit.classes()
            self.classes_ = checked_column("classes", classes, len(classes))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """(documents, topics), with rows that sum to 1."""
        corpus = self._new_corpus(X)
        return self.fit_.transform(corpus, self.layer, threads=self.threads)

    def _supervised(self) -> bool:
        return issubclass(self._model_class(), Supervised)

    def _classifies(self) -> bool:
        return self._task() == "classifier"

    @available_if(_supervised)
    def predict(self, X: Any) -> np.ndarray:
        corpus = self._new_corpus(X)
        return self.fit_.predict(corpus, threads=self.threads)

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> np.ndarray:
        """(documents, classes), in the order of `classes_`."""
        corpus = self._new_corpus(X)
        return self.fit_.predict_proba(corpus, threads=self.threads)

    def score(self, X: Any, y: Any = None) -> float:
        """Higher is better: accuracy or R² for a supervised model, and otherwise how well it predicts held-out words.

        That is the log likelihood, per document, that the model gains over the training words' plain frequencies.
        Perplexity would rank models alike, but would always favour the smaller of two vocabularies.
        """
        corpus = self._new_corpus(X)
        if not self._supervised():
            return self._gain(corpus)
        labels = checked_column("labels", self._labels(corpus.labels if y is None else y), len(corpus))
        known = [row for row, label in enumerate(labels) if label is not None]
        predicted, labels = self.fit_.predict(corpus[known], threads=self.threads), labels[known]
        if self._task() == "regressor":
            return float(r2_score(labels.astype(float), predicted))
        return float(np.mean([self._as_set(a) == self._as_set(b) for a, b in zip(labels, predicted, strict=True)]))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        super().get_feature_names_out(input_features)  # which checks them
        return np.array(self.fit_.topic_columns(), object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.input_tags.categorical = True  # the only tag by which scikit-learn's checks send whole numbers
        tags.estimator_type, tags.target_tags.required = self._task(), self._supervised()
        if tags.estimator_type == "classifier":
            tags.classifier_tags = ClassifierTags(poor_score=True)  # on points in a plane, which are not documents
        elif tags.estimator_type == "regressor":
            tags.regressor_tags = RegressorTags(poor_score=True)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle is meant to be shipped, so it leaves out the training documents, as a saved fit does."""
        state = dict(super().__getstate__())
        return state | {"fit_": state["fit_"].without_documents()} if "fit_" in state else state

    def _model_class(self) -> type:
        if isinstance(self.model, str) and self.model.lower() in catalog.CATALOG:
            return catalog.entry(self.model).model
        return type(self.model)

    def _settings(self) -> dict[str, Any]:
        own = self.model.settings() if isinstance(self.model, TopicModel) else {}
        return (
            own | dict(self.model_settings or {}) | ({} if self.num_topics is None else {"num_topics": self.num_topics})
        )

    def _task(self) -> str | None:
        """Until the labels have been seen, a model that is not told of a real response counts as a classifier."""
        if not self._supervised():
            return None
        if hasattr(self, "fit_") and isinstance(self.fit_.model, Supervised):
            return "regressor" if self.fit_.model.coding.classes is None else "classifier"
        return "regressor" if self._settings().get("response") == "real" else "classifier"

    def _model(self) -> Any:
        if isinstance(self.model, str):
            return catalog.create(self.model, **self._settings())
        changed = isinstance(self.model, TopicModel) and (self.model_settings or self.num_topics is not None)
        return type(self.model)(**self._settings()) if changed else self.model

    def _engine(self) -> Any:
        engine: Any = self.engine
        if isinstance(engine, str):
            engine = catalog.engine_named(engine)()
        elif engine is None and isinstance(self.model, str):
            engine = catalog.entry(self.model).engine()
        if not self.engine_settings:
            return engine
        if engine is None:
            raise InputError("engine_settings for a model object need an engine, such as engine='svi'")
        known = [field.name for field in fields(engine)]
        if unknown := self.engine_settings.keys() - known:
            raise InputError(f"{type(engine).__name__} has no setting {min(unknown)!r}; it takes {', '.join(known)}")
        return replace(engine, **self.engine_settings)

    def _training_corpus(self, X: Any) -> Corpus:
        X, kind = _documents(X)
        options, self._kind = self.preprocessing or {}, kind
        X, kind = (_cells(X), "texts") if kind == "column" else (X, kind)
        if options.get("passages") is not None:
            raise InputError("an estimator gives a row for each document, so cut them into passages before it")
        if options and kind in ("counts", "corpus"):
            raise InputError("preprocessing applies to texts, and these documents are counted already")
        if kind == "counts":
            counts = self._counts(X, reset=True)
            words = getattr(self, "feature_names_in_", None) if self.vocabulary is None else self.vocabulary
            self._has_words = words is not None
            return Corpus.from_counts(counts, [f"x{i}" for i in range(counts.shape[1])] if words is None else words)
        self._has_words = True
        makers: dict[str, Any] = {"frame": Corpus.from_frame, "texts": Corpus.from_texts, "tokens": Corpus.from_tokens}
        corpus = X if kind == "corpus" else makers[kind](X, **options)
        return corpus if self.vocabulary is None else corpus.with_vocabulary(list(self.vocabulary))

    def _new_corpus(self, X: Any) -> Corpus:
        check_is_fitted(self)
        X, kind = _documents(X, self._kind)
        if kind != "counts":
            if not self._has_words:
                raise InputError("this was fitted on counts with no vocabulary, so it takes counts and not words")
            if kind == "tokens" and self._kind in ("column", "texts", "frame"):
                _refuse_rows(X, self._kind, self.fit_.vocabulary)
            return self.fit_.prepare(_cells(X) if kind == "column" else list(X) if kind == "tokens" else X)
        if not hasattr(self, "n_features_in_"):
            raise InputError("this was fitted on words, so it takes texts, token lists or a Corpus, and not counts")
        return self.fit_.prepare(Corpus.from_counts(self._counts(X, reset=False), self.fit_.vocabulary))

    def _counts(self, X: Any, reset: bool) -> Any:
        least = 2 if reset and self._supervised() else 1
        counts = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_min_samples=least)
        check_non_negative(counts, "TopicEstimator")
        return counts

    def _labels(self, y: Any) -> Any:
        if y is None:
            raise InputError(f"{self._model_class().__name__} requires y to be passed, but the target y is None")
        plain = isinstance(y, list | tuple)
        if plain and issubclass(self._model_class(), LabeledLDA) and any(isinstance(label, list) for label in y):
            return y
        labels = column_or_1d(np.array(y, object) if plain and any(map(is_missing, y)) else y, warn=True)
        classes = issubclass(self._model_class(), LabeledLDA) or self._settings().get("response") not in (None, "real")
        if classes and labels.dtype.kind == "f":  # each different number would become a class
            check_classification_targets(labels[~np.isnan(labels)])
        return labels

    def _as_set(self, label: Any) -> set[Any]:
        separator = getattr(self.fit_.model, "separator", None)
        if separator and isinstance(label, str):
            return {part.strip() for part in label.split(separator)} - {""}
        return set(label) if isinstance(label, list | tuple | set | np.ndarray) else {label}

    def _gain(self, corpus: Corpus) -> float:
        seen = sparse.diags_array((self.word_counts_ > 0).astype(float))  # of other words, the model learned nothing
        corpus = Corpus.from_counts(corpus.counts @ seen, corpus.vocabulary, covariates=corpus.covariates)
        rest, held = completion(corpus, seed=0)
        baseline = held.data @ np.log(self.word_counts_[held.indices] / self.word_counts_.sum())
        own = held.data @ held_log_probs(self.fit_, rest, held, "shared", self.threads)
        return float((own - baseline) / len(corpus))


def _documents(X: Any, fitted: str | None = None) -> tuple[Any, str]:
    """The input, and whether it is a "corpus", a "frame" with text, "texts", a "column" of texts (as a
    ColumnTransformer passes it), "tokens" or "counts". What could be several is of the kind that was `fitted`."""
    if isinstance(X, Corpus):
        return X, "corpus"
    of_words = fitted not in (None, "counts")
    if hasattr(X, "iloc") and hasattr(X, "columns"):
        columns = (column for _, column in X.items() if column.dtype.kind == "O")
        worded = fitted == "frame" or any(isinstance(cell, str) for column in columns for cell in column)
        return X, "frame" if worded or (of_words and X.isna().all(axis=None)) else "counts"
    X = list(X) if isinstance(X, Iterator) else X
    if sparse.issparse(X) or not isinstance(X, Iterable):
        return X, "counts"
    cells = (cell for row in X for cell in (row if _is_row(row) else [row]))
    first = next((cell for cell in cells if isinstance(cell, str) or not is_missing(cell)), None)
    if not isinstance(first, str) and not (first is None and of_words):
        return X, "counts"
    if not any(map(_is_row, X)):
        return X, "texts"
    if fitted == "tokens" or not all(_is_row(row) and len(row) == 1 for row in X):
        return X, "tokens"
    has_spaces = any(isinstance(cell, str) and " " in cell for cell in _cells(X))
    return X, "column" if fitted or has_spaces or isinstance(X, np.ndarray) else "tokens"


def _is_row(document: Any) -> bool:
    return isinstance(document, list | tuple | np.ndarray)


def _cells(column: Any) -> list[Any]:
    return [row[0] for row in column]


def _refuse_rows(documents: Any, fitted: str, vocabulary: list[str]) -> None:
    """Rows of a table look like token lists, and as such would have no known word."""
    cells, known = (cell for row in documents if _is_row(row) for cell in row), set(vocabulary)
    if fitted == "column" or any(isinstance(cell, str) and " " in cell and cell not in known for cell in cells):
        wanted = "a frame with the same columns" if fitted == "frame" else "one text for each document"
        raise InputError(f"this was fitted on texts, and these rows do not each hold one; give {wanted}")
