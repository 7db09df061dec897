"""`Fit`: the one result type of every model and engine."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ppl_topics import errors
from ppl_topics.corpus import Corpus, Preprocessor
from ppl_topics.corpus.checks import as_list
from ppl_topics.corpus.joining import joined
from ppl_topics.corpus.text.word_forms import word_forms
from ppl_topics.errors import InputError, InputWarning, positive, whole
from ppl_topics.results import storage, supervision
from ppl_topics.results.draws import Draws, fingerprint
from ppl_topics.results.history import Step
from ppl_topics.results.inferencer import Inferencer
from ppl_topics.results.matching import match_table
from ppl_topics.results.outline import FREX_WORDS, TOP_WORDS, Outline, Unbuilt, built_on_use
from ppl_topics.results.ranking import frex_columns, top_columns
from ppl_topics.results.sealing import key_of

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

    from ppl_topics.models import TopicModel

OTHER_DOCUMENTS = (
    "these are not the documents that the model was fitted to; give exactly those, in the same order, and after them "
    "those of each update"
)


def resolve_threads(threads: int | None) -> int:
    """None means every core that this process may use, within a container's CPU quota."""
    if threads is not None:
        return whole("threads", threads)
    import joblib

    return int(joblib.cpu_count())


@dataclass(frozen=True)
class Run:
    """How a fit was made."""

    engine: str
    #: What the result is: "posterior draws", "variational approximation" or "point estimate".
    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    steps: int = 0  # sweeps or epochs
    #: False if the engine reached its limit first; None if the user chose the number of steps.
    levelled_off: bool | None = None
    seed: int = 0
    threads: int = 1
    seconds: float = 0.0
    #: Whether Ctrl-C or SIGTERM cut the run short.
    interrupted: bool = False
    #: Where it was trained, such as "cpu" or "cuda:0". None in a file that does not say.
    device: str | None = None
    #: What gave the first step its topics, such as "clusters + Gibbs", and how many of the `seconds` came before that
    #: step. None if there was no start, as for a fit that went on from a checkpoint.
    start: str | None = field(default=None, compare=False)
    start_seconds: float | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model. With several chains, everything but `trace` comes from the best one."""

    model: "TopicModel"
    vocabulary: list[str]
    preprocessor: Preprocessor
    inferencer: Inferencer
    run: Run
    #: Estimates of the global quantities other than the topics, such as `alpha` and `eta`.
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    #: Statistics along the run, each (chains, records, ...); `step` says when they were taken.
    trace: dict[str, np.ndarray] = field(default_factory=dict)
    #: The training documents. They are not saved, so a loaded fit has none until `with_corpus`.
    corpus: Corpus | None = None
    #: A sampler's stored draws, as `to_arviz` and the diagnostics read them.
    draws: Draws | None = None
    #: The names that a user gave, by (layer, topic).
    names: dict[tuple[int, int], str] = field(default_factory=dict)
    #: Where a sampler's chains ended, for `pt.extend`. It is not saved.
    ending: Any = None
    #: How often each topic was given a name or had one taken away. A report drops what was typed before the last time.
    namings: dict[tuple[int, int], int] = field(default_factory=dict)
    #: How the documents wrote each stem or lemma, as far as a file or an earlier fit knew it; see `word_forms`.
    forms: dict[str, list[str]] = field(default_factory=dict)
    #: Each merge, split, drop, update and refit that led to this fit, oldest first.
    history: tuple[Step, ...] = ()
    #: The `fingerprint` of the training counts, once the fit is without them. An old file has none.
    trained_on: int | None = None
    #: (K,) what `stability` gives for the bottom layer, or None.
    stabilities: np.ndarray | None = None

    @property
    def num_layers(self) -> int:
        """1 for a flat model, and for a graph."""
        return len(self._sizes)

    def topic_word(self, layer: int = 0, *, at: Mapping[str, Any] | None = None) -> np.ndarray:
        """(K, V), with rows that sum to 1. Layer 0 is nearest the words. Where words differ by group or period this is
        their mean, and `at` picks one, as in {"year": 1990}."""
        return self._topics(layer, at).astype(np.float64)

    def top_words(
        self, count: int = 10, layer: int = 0, *, at: Mapping[str, Any] | None = None, whole: bool = False
    ) -> list[list[str]]:
        """Each topic's likeliest words, likeliest first; see `topic_word`. With `whole`, stems are `whole_words`."""
        best = self._ranked("top", errors.whole("count", count), layer, at)
        words = self.whole_words if whole else self.vocabulary
        return [[words[i] for i in row] for row in best]

    def frex_words(self, count: int = 10, layer: int = 0) -> list[list[str]]:
        """Each topic's words that are both frequent in it and exclusive to it, best first, as `whole_words`."""
        best = self._ranked("frex", whole("words", count), layer)
        return [[self.whole_words[i] for i in row if i >= 0] for row in best]

    @cached_property
    def word_forms(self) -> dict[str, list[str]]:
        """For a stemmed or lemmatised fit, the whole words behind each word of the vocabulary, commonest first."""
        texts = None if self.corpus is None else self.corpus.texts
        return word_forms(self.vocabulary, self.preprocessor, texts, self.forms)

    @cached_property
    def whole_words(self) -> list[str]:
        """The vocabulary as it is shown: each stem as its commonest whole word."""
        return [self.word_forms.get(word, [word])[0] for word in self.vocabulary]

    def stability(self, layer: int = 0) -> np.ndarray:
        """(K,) how well each topic recurs in independent runs, from 0 to 1; NaN where the fit has no evidence."""
        size = self._sizes[self._layer(layer)]
        return np.full(size, np.nan) if layer or self.stabilities is None else self.stabilities.copy()

    def topic_variants(self) -> tuple[str, list[str], np.ndarray] | None:
        """If words differ by a column: its name, its G groups or periods, and their (G, K, V) topics."""
        coding = self.model.design.of_topics
        return coding and (coding.column.name, coding.labels, self.parameters["topic_word"])

    def _topics(self, layer: int, at: Mapping[str, Any] | None) -> np.ndarray:
        topics = self.inferencer.topics[self._layer(layer)]
        return topics if at is None else self.parameters.get("topic_word", topics)[self.model.design.group(at)]

    def topic_names(self, layer: int = 0) -> list[str]:
        """Each topic's given name, concept or label; failing those, its three top words."""
        words, notes = self.top_words(3, layer, whole=True), self.topic_notes(layer)
        tops = [" ".join(top) for top in words]
        for topic in np.flatnonzero(np.ptp(self.inferencer.topics[layer], axis=1) == 0):  # a node with no tokens
            tops[topic] = "(no words)" if len(self.vocabulary) > 3 else tops[topic]
        names, concepts = (notes.get(column, [""] * len(words)) for column in ("name", "concept"))
        return [str(name or concept or top) for name, concept, top in zip(names, concepts, tops, strict=True)]

    def topic_columns(self, layer: int = 0) -> list[str]:
        """What a table calls each topic's proportions: topic_3, or "topic_3: Sport" once you have named it."""
        topics = range(self._sizes[self._layer(layer)])
        return [f"topic_{k}: {self.names[layer, k]}" if (layer, k) in self.names else f"topic_{k}" for k in topics]

    def topics(
        self, corpus: Any = None, layer: int = 0, *, words: int = 10, documents: int = 3, threads: int | None = None
    ) -> "pd.DataFrame":
        """A row for each `topic`: its `name`, its `share` of the tokens, its likeliest `words` and its `frex` words,
        its `coherence` and `stability`, the rows of its top `documents`, and the `topic_notes`.

        `corpus` is by default the fit's own. A loaded fit has none, so what needs one is then missing.
        """
        return _tables().topic_frame(self, corpus, layer, words, documents, threads)

    def documents(
        self, corpus: Any = None, layer: int = 0, *, top: int | None = None, threads: int | None = None
    ) -> "pd.DataFrame":
        """A `row` for each document of a corpus, by default the fit's own: its columns and `text`, its `main_topic` and
        `main_name`, and its proportions under `topic_columns`. With `top`, that many rows for each `topic` instead:
        its top documents, with their `share` of it."""
        return _tables().document_frame(self, corpus, layer, top, threads)

    def named(self, names: Mapping[int, str] | Sequence[str], layer: int = 0) -> "Fit":
        """The same fit with names for a layer's topics, by number or in order. An empty name takes one away."""
        layer = self._layer(layer)
        pairs = names.items() if isinstance(names, Mapping) else enumerate(as_list("names", names))
        last = self._sizes[layer] - 1
        given = {(layer, whole("a topic's number", topic, 0, last)): str(name or "").strip() for topic, name in pairs}
        kept = {key: name for key, name in (self.names | given).items() if name}
        return replace(self, names=kept, namings=self.namings | {key: self.namings.get(key, 0) + 1 for key in given})

    def refined(self, steps: int = 20) -> "Fit":
        """The same fit, but a guide's answer for a new document is improved by this many steps."""
        inferencer = self.inferencer.refined(whole("steps", steps, 0))
        if steps and inferencer is self.inferencer:
            warnings.warn(f"refining is ignored, since a fit by {self.run.engine} has no encoder", InputWarning, 2)
        return replace(self, inferencer=inferencer)

    def prepare(self, documents: Any) -> Corpus:
        """A corpus, texts or token lists on this fit's vocabulary. See its `unknown` and `empty`."""
        corpus = Corpus.of(documents, self.preprocessor).with_vocabulary(self.vocabulary, self.preprocessor)
        return corpus if self._unbuilt and not self._unbuilt.has_design else self.model.design.applied(corpus)

    def transform(self, documents: Any, layer: int = 0, *, refine: int = 0, threads: int | None = None) -> np.ndarray:
        """(D, K) topic proportions in input order. A document with no known word gets the prior's."""
        if refine:
            return self.refined(refine).transform(documents, layer, threads=threads)
        corpus, layer = self.prepare(documents), self._layer(layer)
        if not len(corpus):
            return np.empty((0, self._sizes[layer]))
        return _normalised(self.inferencer.transform(corpus, layer, resolve_threads(threads)))

    def transform_layers(self, documents: Any, *, threads: int | None = None) -> list[np.ndarray]:
        """What `transform` gives for each layer, bottom first, from one reading of the documents."""
        corpus, count = self.prepare(documents), self.num_layers
        if not len(corpus):
            return [self.transform(corpus, layer) for layer in range(count)]
        return list(map(_normalised, self.inferencer.transform_layers(corpus, count, resolve_threads(threads))))

    def predict(self, documents: Any, *, threads: int | None = None) -> np.ndarray:
        """Labels as the training corpus had them, for a supervised model. The documents' own labels are not used."""
        return supervision.supervised(self).coding.decode(
            supervision.label_means(self, documents, resolve_threads(threads))
        )

    def predict_proba(self, documents: Any, *, threads: int | None = None) -> np.ndarray:
        """(D, classes) probabilities, with columns in the order of `classes()`."""
        self.classes()
        return supervision.label_means(self, documents, resolve_threads(threads))

    def classes(self) -> list[Any]:
        """A supervised model's labels."""
        return supervision.classes(self)

    def effects(self) -> np.ndarray:
        """How far a document wholly of one topic lies from the topics' average: (K,) in a real label's unit or in
        log odds of the second class, or (K, classes) in log odds."""
        return supervision.effects(self)

    def anchors(self) -> list[str | tuple[str, ...]]:
        """Each topic's anchor word, or its words in tandem, for a fit by anchor words."""
        anchors = self.inferencer.anchor_words(self.vocabulary)
        return [words[0] if len(words) == 1 else tuple(words) for words in anchors]

    def topic_notes(self, layer: int = 0) -> dict[str, list[Any]]:
        """By column, whatever is known of the topics: name, anchor, what supervision did to it, and effect."""
        notes = self._notes(self._layer(layer))
        names = dict(enumerate(notes.pop("name", [])))
        names |= {topic: name for (level, topic), name in self.names.items() if level == layer}
        return ({"name": [names.get(topic, "") for topic in range(self._sizes[layer])]} if names else {}) | notes

    def graph(self) -> "nx.DiGraph":
        """The topics' hierarchy or concept graph, for a model that has one."""
        return self.inferencer.graph(self)

    def paths(self, documents: Any = None) -> list[Any]:
        """Each document's path as a tuple of `graph()`'s nodes, or a list of them if it has several. Without
        `documents`, the paths that the fit gave its own, for which a loaded fit needs `with_corpus`."""
        return self.inferencer.paths(None if documents is None else self.prepare(documents))

    def merge(self, topics: Any, engine: Any = None, *, corpus: Any = None, **options: Any) -> "Fit":
        """A new fit in which these topics, by number or name, are one; or with a list of lists, each list's are.
        It has the lowest of their numbers, and later topics close up.

        Inference goes on from there with the fit's own engine, or with `engine`. A loaded fit needs its training
        `corpus`; see `with_corpus`. The `options` are `pt.fit`'s `seed`, `threads`, `progress` and `checkpoint`.
        """
        return _curation().merge(self, topics, corpus, engine=engine, **options)

    def split(
        self, topic: int | str, engine: Any = None, *, into: int | None = None, words: Any = None, corpus: Any = None,
        **options: Any,
    ) -> "Fit":  # fmt: skip
        """A new fit in which this topic is two, or `into`. The largest part keeps its number, and the others come last.
        `words` has a list of words for each part to start from, in that order. See `merge` for the rest."""
        return _curation().split(self, topic, into, words, corpus, engine=engine, **options)

    def drop(
        self, topics: Any, engine: Any = None, *, with_words: bool = False, corpus: Any = None, **options: Any
    ) -> "Fit":
        """A new fit without this topic, or these. The others take over their tokens, and close up. `with_words` also
        makes stop words of those that have most of their tokens there. See `merge` for the rest."""
        return _curation().drop(self, topics, with_words, corpus, engine=engine, **options)

    def update(
        self, documents: Any, engine: Any = None, *, corpus: Any = None, new_topics: int = 0, new_words: bool = True,
        min_df: float | None = None, **options: Any,
    ) -> "Fit":  # fmt: skip
        """A new fit that also has these documents. Topics keep their numbers, and `new_topics` more come after them.

        Unless `new_words` is off, the documents' words join the vocabulary if they pass the fit's frequency limits,
        or this `min_df`. `corpus` is the old documents, for a loaded fit. See `merge` for the rest.
        """
        return _curation().update(self, documents, corpus, new_topics, new_words, min_df, engine=engine, **options)

    def refit(self, corpus: Any = None, engine: Any = None, *, more_stop_words: Any = (), **options: Any) -> "Fit":
        """A new fit of this corpus, or of the fit's own, without `more_stop_words`. Topics keep their numbers.
        A `Corpus` brings its own vocabulary, and texts are treated as the fit's were. See `merge` for the rest."""
        return _curation().refit(self, corpus, more_stop_words, engine=engine, **options)

    def match(self, other: "Fit", layer: int = 0) -> "pd.DataFrame":
        """A row for each `topic`, with its `name`, its partner in another fit (`other`, `other_name`), and their
        `similarity` from 0 to 1 over the words that both fits have. No two topics get the same partner."""
        return match_table(self, other, layer)

    def with_corpus(self, corpus: Any) -> "Fit":
        """A loaded fit with its training documents again, and so with what it knew of each. After updates they are all
        of them in order, as one corpus or a list of corpora. Other documents are refused, if the fit can tell."""
        if isinstance(corpus, list | tuple) and len(corpus) and all(isinstance(part, Corpus) for part in corpus):
            corpus = corpus[0] if len(corpus) == 1 else joined(corpus, self.vocabulary, self.preprocessor)
        corpus = self.prepare(corpus)
        if (counts := self.inferencer.as_trained(corpus.counts)) is not corpus.counts:
            corpus = self.prepare(Corpus.from_counts(counts, self.vocabulary, corpus.labels))
        key = key_of(counts)
        draws = self.draws and self.draws.unsealed(key)
        if draws and (draws.closed is not None or draws.fingerprint != fingerprint(counts)):
            raise InputError(OTHER_DOCUMENTS)
        return replace(self, corpus=corpus, draws=draws, inferencer=self.inferencer.unsealed(key).with_counts(counts))

    def without_documents(self) -> "Fit":
        """The same fit as a saved file has it: what it knows of single documents is sealed until `with_corpus`."""
        counts = self.training_counts()
        key = None if counts is None else key_of(counts)
        return replace(
            self,
            corpus=None,
            ending=None,
            forms=self.word_forms,
            trained_on=self.trained_on if counts is None else fingerprint(counts),
            inferencer=self.inferencer.sealed(key),
            draws=self.draws and self.draws.sealed(key),
        )

    def training_counts(self) -> sparse.csr_matrix | None:
        """(D, V), if the fit has its corpus, or is a graph that was saved with its documents."""
        return self.inferencer.training_counts() if self.corpus is None else self.corpus.counts

    def to_arviz(
        self,
        corpus: Any = None,
        *,
        draws: int | None = None,
        memory: float = 1000,
        pointwise: bool = True,
        seed: int = 0,
    ) -> Any:
        """The posterior as ArviZ's `InferenceData`, or its `DataTree` from version 1, with topics aligned.

        `draws` is the most to take of each chain; by default all that a sampler stored, or 100 from a guide. Fewer are
        taken if they exceed `memory` megabytes. The `pointwise` groups, for `loo` and `plot_ppc`, are worked out when
        they are first read. A loaded fit needs its training `corpus` for them.
        """
        from ppl_topics.results.export import to_arviz  # both build on this module
        from ppl_topics.results.posterior import Posterior

        corpus = self.corpus if corpus is None else self.prepare(corpus)
        posterior = Posterior(self, corpus, draws=draws, seed=seed)
        return to_arviz(posterior, positive("memory", memory), corpus if pointwise else None, seed)

    def save(self, path: str | os.PathLike[str], *, draws: bool = True, keep_documents: bool = False) -> None:
        """Write one file, atomically: a save that fails leaves what was there. Without `draws` it is much smaller.

        With `keep_documents`, what the fit knows of single documents stays readable: GraphLDA's includes their words.
        """
        fit = self if draws else replace(self, draws=None)
        fit = fit if keep_documents else fit.without_documents()
        settings: dict[str, Any] | None = self.model.settings()
        try:
            storage.pack(settings, {})
        except TypeError:  # such a model is passed to `load` ready made
            settings = None
        kind = type(self.model)
        built_in = all(each.__module__.startswith("ppl_topics.") for each in (kind, type(self.inferencer)))
        content = {
            "model": {
                "name": kind.__name__,
                "own": not kind.__module__.startswith("ppl_topics."),
                "settings": settings,
                "attributes": {name: getattr(self.model, name) for name in self.model.implied},
            }
            | ({"design": self.model.design.state()} if self.model.design else {}),
            "vocabulary": self.vocabulary,
            "preprocessor": self.preprocessor.state(),
            "inferencer": {"kind": self.inferencer.kind, "state": fit.inferencer.state()},
            "run": vars(self.run),
            "parameters": self.parameters,
            "trace": self.trace,
            "draws": fit.draws.state() if fit.draws else None,
            "names": [[*key, name] for key, name in self.names.items()],
            "namings": [[*key, count] for key, count in self.namings.items()],
            "forms": fit.word_forms,
            "history": [vars(step) for step in self.history],
            "trained_on": self.trained_on if self.corpus is None else fingerprint(self.corpus.counts),
            "stabilities": self.stabilities,
            "outline": [vars(fit._outline(layer)) for layer in range(self.num_layers)] if built_in else None,
        }
        storage.write(Path(path).expanduser(), content)

    def __repr__(self) -> str:
        return f"Fit({self.model!r} by {self.run.engine}, {len(self.vocabulary):,} words)"

    def _repr_html_(self) -> str:
        return _tables().as_html(self)

    def _layer(self, layer: int) -> int:
        return whole("layer", layer, 0, self.num_layers - 1)

    @property
    def _unbuilt(self) -> Unbuilt | None:
        """What stands in for the model, if it has an outline."""
        return held if isinstance(held := vars(self)["model"], Unbuilt) and held.layers else None

    @property
    def _sizes(self) -> list[int]:
        return [each.size for each in self._unbuilt.layers] if self._unbuilt else list(map(len, self.inferencer.topics))

    def _notes(self, layer: int) -> dict[str, list[Any]]:
        """All but the names that a user gave."""
        if self._unbuilt:
            return {column: list(cells) for column, cells in self._unbuilt.layers[layer].notes.items()}
        notes = {} if layer else supervision.topic_notes(self)
        return notes | {"name": list(notes.get("name") or self.model.layer_names(layer))}

    def _ranked(self, by: str, count: int, layer: int, at: Any = None) -> np.ndarray:
        if self._unbuilt and at is None:
            listed = self._unbuilt.layers[self._layer(layer)].rankings.get(by)
            if listed is not None and listed.shape[1] >= min(count, len(self.vocabulary)):
                return listed[:, :count]
        return (top_columns if by == "top" else frex_columns)(self._topics(layer, at), count)

    def _outline(self, layer: int) -> Outline:
        counts = {"top": TOP_WORDS, "frex": FREX_WORDS}
        rankings = {by: self._ranked(by, count, layer).astype(np.int32) for by, count in counts.items()}
        return Outline(self._sizes[layer], self._notes(layer), rankings)


for _name in ("model", "inferencer"):
    setattr(Fit, _name, built_on_use(_name))


# These build on the engines and the metrics, as those do on this module.
def _curation() -> Any:
    from ppl_topics import curation

    return curation


def _tables() -> Any:
    from ppl_topics.viz import tables

    return tables


def _normalised(weights: np.ndarray) -> np.ndarray:
    weights = weights.astype(np.float64, copy=False)
    return np.divide(weights, weights.sum(1, keepdims=True), out=weights)
