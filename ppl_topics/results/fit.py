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
from ppl_topics.results.ranking import frex_columns, top_columns, without_pools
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
    """A fitted model, as every engine returns it. It never changes: a method that edits it gives a new one.

    With several chains, everything but `trace` and `draws` comes from the best one.

    Attributes:
        model: The model, with its settings.
        vocabulary: The word of each column.
        preprocessor: How text becomes those words.
        inferencer: What holds the topics, and reads new documents.
        run: How the fit was made: the `engine`, its `settings`, the `kind` of result, `steps`, `seed` and `seconds`.
        parameters: Estimates of the shared quantities other than the topics, such as `alpha` and `eta`.
        trace: Statistics along the run, each (chains, records, ...); `step` says when they were taken.
        corpus: The training documents. They are not saved, so a loaded fit has none until `with_corpus`.
        draws: A sampler's stored draws, as `to_arviz` and the diagnostics read them.
        names: The names that you gave, by (layer, topic).
        ending: Where a sampler's chains ended, for `pt.extend`. It is not saved.
        namings: How often each topic was given a name or had one taken away. A report drops what was typed before the
            last time.
        forms: How the documents wrote each stem or lemma, as far as a file or an earlier fit knew it; see `word_forms`.
        history: Each merge, split, drop, update and refit that led to this fit, oldest first.
        trained_on: A checksum of the training counts, once the fit is without them. An old file has none.
        stabilities: (K,) what `stability` gives for the bottom layer, or `None`.

    Examples:
        >>> fit.run.engine, fit.run.steps, fit.parameters["alpha"].shape
        ('Gibbs', 200, (5,))
    """

    model: "TopicModel"
    vocabulary: list[str]
    preprocessor: Preprocessor
    inferencer: Inferencer
    run: Run
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    trace: dict[str, np.ndarray] = field(default_factory=dict)
    corpus: Corpus | None = None
    draws: Draws | None = None
    names: dict[tuple[int, int], str] = field(default_factory=dict)
    ending: Any = None
    namings: dict[tuple[int, int], int] = field(default_factory=dict)
    forms: dict[str, list[str]] = field(default_factory=dict)
    history: tuple[Step, ...] = ()
    trained_on: int | None = None
    stabilities: np.ndarray | None = None

    @property
    def num_layers(self) -> int:
        """1 for a flat model, and for a graph."""
        return len(self._sizes)

    def topic_word(self, layer: int = 0, *, at: Mapping[str, Any] | None = None) -> np.ndarray:
        """The topics, as probabilities of words.

        Args:
            layer: Of a layered model; 0 is nearest the words.
            at: Where words differ by group or period, one of them, as in `{"year": 1990}`. By default their mean.

        Returns:
            (K, V), with rows that sum to 1 and columns in the order of `vocabulary`.

        Examples:
            >>> fit.topic_word().shape
            (5, 779)
        """
        return self._topics(layer, at).astype(np.float64)

    def top_words(
        self, count: int = 10, layer: int = 0, *, at: Mapping[str, Any] | None = None, whole: bool = False
    ) -> list[list[str]]:
        """Each topic's likeliest words.

        Args:
            count: How many.
            layer: Of a layered model; 0 is nearest the words.
            at: As in `topic_word`.
            whole: Give each stem as its commonest whole word.

        Returns:
            A list for each topic, likeliest first.

        Examples:
            >>> np.shape(fit.top_words(3))
            (5, 3)
        """
        best = self._ranked("top", errors.whole("count", count), layer, at)
        words = self.whole_words if whole else self.vocabulary
        return [[words[i] for i in row] for row in best]

    def frex_words(self, count: int = 10, layer: int = 0) -> list[list[str]]:
        """Each topic's words that are both frequent in it and exclusive to it.

        Args:
            count: The most words.
            layer: Of a layered model; 0 is nearest the words.

        Returns:
            A list of `whole_words` for each topic, best first.

        Examples:
            >>> np.shape(fit.frex_words(3))
            (5, 3)
        """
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
        """How well each topic recurs in independent runs. Read a topic below 0.7 with care.

        Args:
            layer: Of a layered model; 0 is nearest the words.

        Returns:
            (K,) from 0 to 1, or NaN where the fit has no evidence.

        Examples:
            >>> fit.stability().shape
            (5,)
        """
        size = self._sizes[self._layer(layer)]
        return np.full(size, np.nan) if layer or self.stabilities is None else self.stabilities.copy()

    def topic_variants(self) -> tuple[str, list[str], np.ndarray] | None:
        """Every group's or period's topics, in a model whose words differ by a column.

        Returns:
            The column's name, its G groups or periods, and their (G, K, V) topics. `None` for any other model.

        Examples:
            >>> model = pt.models.STM(3, content="party")
            >>> pt.fit(model, train, pt.inference.Gibbs(4, start="random")).topic_variants()[:2]
            ('party', ['Democratic', 'Republican'])
        """
        coding = self.model.design.of_topics
        return coding and (coding.column.name, coding.labels, self.parameters["topic_word"])

    def _topics(self, layer: int, at: Mapping[str, Any] | None) -> np.ndarray:
        topics = self.inferencer.topics[self._layer(layer)]
        return topics if at is None else self.parameters.get("topic_word", topics)[self.model.design.group(at)]

    def topic_names(self, layer: int = 0) -> list[str]:
        """What to call each topic.

        Args:
            layer: Of a layered model; 0 is nearest the words.

        Returns:
            Its given name, concept or label; failing those, its three top words.

        Examples:
            >>> fit.topic_names()[0] == " ".join(fit.top_words(3)[0])
            True
        """
        words, notes = self.top_words(3, layer, whole=True), self.topic_notes(layer)
        tops = [" ".join(top) for top in words]
        for topic in np.flatnonzero(np.ptp(self.inferencer.topics[layer], axis=1) == 0):  # a node with no tokens
            tops[topic] = "(no words)" if len(self.vocabulary) > 3 else tops[topic]
        names, concepts = (notes.get(column, [""] * len(words)) for column in ("name", "concept"))
        return [str(name or concept or top) for name, concept, top in zip(names, concepts, tops, strict=True)]

    def topic_columns(self, layer: int = 0) -> list[str]:
        """What a table calls each topic's proportions.

        Args:
            layer: Of a layered model; 0 is nearest the words.

        Returns:
            A header for each topic: its number, and its name if you gave one.

        Examples:
            >>> fit.named({1: "War"}).topic_columns()[:2]
            ['topic_0', 'topic_1: War']
        """
        topics = range(self._sizes[self._layer(layer)])
        return [f"topic_{k}: {self.names[layer, k]}" if (layer, k) in self.names else f"topic_{k}" for k in topics]

    def topics(
        self, corpus: Any = None, layer: int = 0, *, words: int = 10, documents: int = 3, threads: int | None = None
    ) -> "pd.DataFrame":
        """The topics as a table.

        Args:
            corpus: The documents; by default the fit's own. A loaded fit has none, so what needs them is then missing.
            layer: Of a layered model; 0 is nearest the words.
            words: How many words of each topic.
            documents: How many of its top documents.
            threads: By default every core.

        Returns:
            A row for each `topic`: its `name`, its `share` of the tokens, its likeliest `words` and its `frex` words,
            its `coherence` and `stability`, the rows of its top `documents`, and the `topic_notes`.

        Examples:
            >>> round(float(fit.topics().share.sum()), 3)
            1.0
        """
        return _tables().topic_frame(self, corpus, layer, words, documents, threads)

    def documents(
        self, corpus: Any = None, layer: int = 0, *, top: int | None = None, threads: int | None = None
    ) -> "pd.DataFrame":
        """The documents as a table, with their topics.

        Args:
            corpus: The documents; by default the fit's own. A loaded fit has none.
            layer: Of a layered model; 0 is nearest the words.
            top: Give this many rows for each `topic` instead: its top documents, with their `share` of it.
            threads: By default every core.

        Returns:
            A `row` for each document: its columns and `text`, its `main_topic` and `main_name`, and its proportions
            under `topic_columns`.

        Examples:
            >>> len(fit.documents()), len(fit.documents(top=2))
            (279, 10)
        """
        return _tables().document_frame(self, corpus, layer, top, threads)

    def named(self, names: Mapping[int, str] | Sequence[str], layer: int = 0) -> "Fit":
        """Name topics. The names are saved, and shown in every table and plot.

        Args:
            names: A mapping from topics' numbers, or a list in order. An empty name takes one away.
            layer: Of a layered model; 0 is nearest the words.

        Returns:
            The same fit with those names.

        Examples:
            >>> fit.named({0: "War"}).topic_names()[0]
            'War'
        """
        layer = self._layer(layer)
        pairs = names.items() if isinstance(names, Mapping) else enumerate(as_list("names", names))
        last = self._sizes[layer] - 1
        given = {(layer, whole("a topic's number", topic, 0, last)): str(name or "").strip() for topic, name in pairs}
        kept = {key: name for key, name in (self.names | given).items() if name}
        return replace(self, names=kept, namings=self.namings | {key: self.namings.get(key, 0) + 1 for key in given})

    def refined(self, steps: int = 20) -> "Fit":
        """Have a fit by SVI spend more time on each new document than its guide does.

        Args:
            steps: By how many the guide's answer is improved.

        Returns:
            The same fit, with a slower and more accurate `transform`.

        Examples:
            >>> pt.fit("etm", test, pt.inference.SVI(1, start="random"), num_topics=3).refined(5).transform(test).shape
            (52, 3)
        """
        inferencer = self.inferencer.refined(whole("steps", steps, 0))
        if steps and inferencer is self.inferencer:
            warnings.warn(f"refining is ignored, since a fit by {self.run.engine} has no encoder", InputWarning, 2)
        return replace(self, inferencer=inferencer)

    def prepare(self, documents: Any) -> Corpus:
        """Treat documents as the training ones were treated. Every method that takes documents does this itself.

        Args:
            documents: A corpus, a frame, texts or token lists.

        Returns:
            A corpus on this fit's vocabulary. See its `unknown` and `empty`.

        Examples:
            >>> fit.prepare(["A tax on zeppelins"]).unknown.tolist()
            [1]
        """
        corpus = Corpus.of(documents, self.preprocessor).with_vocabulary(self.vocabulary, self.preprocessor)
        return corpus if self._unbuilt and not self._unbuilt.has_design else self.model.design.applied(corpus)

    def transform(self, documents: Any, layer: int = 0, *, refine: int = 0, threads: int | None = None) -> np.ndarray:
        """How much of each document belongs to each topic. A document with no known word gets the prior's proportions.

        Args:
            documents: A corpus, a frame, texts or token lists.
            layer: Of a layered model; 0 is nearest the words.
            refine: Steps of `refined`.
            threads: By default every core.

        Returns:
            (D, K) proportions in input order, with rows that sum to 1.

        Examples:
            >>> fit.transform(["Clean energy means new jobs.", "Our troops are in Iraq."]).shape
            (2, 5)
        """
        if refine:
            return self.refined(refine).transform(documents, layer, threads=threads)
        corpus, layer = self.prepare(documents), self._layer(layer)
        if not len(corpus):
            return np.empty((0, self._sizes[layer]))
        return _normalised(self.inferencer.transform(corpus, layer, resolve_threads(threads)))

    def transform_layers(self, documents: Any, *, threads: int | None = None) -> list[np.ndarray]:
        """`transform` for every layer, from one reading of the documents.

        Args:
            documents: A corpus, a frame, texts or token lists.
            threads: By default every core.

        Returns:
            Each layer's (D, K) proportions, bottom first.

        Examples:
            >>> [layer.shape for layer in fit.transform_layers(test)]
            [(52, 5)]
        """
        corpus, count = self.prepare(documents), self.num_layers
        if not len(corpus):
            return [self.transform(corpus, layer) for layer in range(count)]
        return list(map(_normalised, self.inferencer.transform_layers(corpus, count, resolve_threads(threads))))

    def predict(self, documents: Any, *, threads: int | None = None) -> np.ndarray:
        """Predict labels, with a supervised model.

        Args:
            documents: A corpus, a frame, texts or token lists. Their own labels are not used.
            threads: By default every core.

        Returns:
            (D,) labels as the training corpus had them.

        Examples:
            >>> pt.fit("supanchor", train, num_topics=5).predict(["Terrorists in Iraq hate freedom."]).tolist()
            ['Republican']
        """
        return supervision.supervised(self).coding.decode(
            supervision.label_means(self, documents, resolve_threads(threads))
        )

    def predict_proba(self, documents: Any, *, threads: int | None = None) -> np.ndarray:
        """Each class's probability, with a supervised model.

        Args:
            documents: A corpus, a frame, texts or token lists.
            threads: By default every core.

        Returns:
            (D, classes), with columns in the order of `classes()`.

        Examples:
            >>> pt.fit("supanchor", train, num_topics=5).predict_proba(test).shape
            (52, 2)
        """
        self.classes()
        return supervision.label_means(self, documents, resolve_threads(threads))

    def classes(self) -> list[Any]:
        """The labels that a supervised model chooses among.

        Returns:
            Each once, in the order of `predict_proba`'s columns.

        Examples:
            >>> pt.fit("supanchor", train, num_topics=5).classes()
            ['Democratic', 'Republican']
        """
        return supervision.classes(self)

    def effects(self) -> np.ndarray:
        """How far a document wholly of one topic lies from the topics' average, in a supervised model's label.

        Returns:
            (K,) in a real label's unit or in log odds of the second class, or (K, classes) in log odds.

        Examples:
            >>> pt.fit("supanchor", train, num_topics=5).effects().shape
            (5,)
        """
        return supervision.effects(self)

    def anchors(self) -> list[str | tuple[str, ...]]:
        """The anchors of a fit by anchor words.

        Returns:
            Each topic's anchor word, or a tuple of its words in tandem.

        Examples:
            >>> len(pt.fit("anchor", train, num_topics=5).anchors())
            5
        """
        anchors = self.inferencer.anchor_words(self.vocabulary)
        return [words[0] if len(words) == 1 else tuple(words) for words in anchors]

    def topic_notes(self, layer: int = 0) -> dict[str, list[Any]]:
        """Whatever else is known of the topics: name, anchor, what supervision did to it, and effect.

        Args:
            layer: Of a layered model; 0 is nearest the words.

        Returns:
            By column, a value for each topic.

        Examples:
            >>> fit.named({0: "War"}).topic_notes()
            {'name': ['War', '', '', '', '']}
        """
        notes = self._notes(self._layer(layer))
        names = dict(enumerate(notes.pop("name", [])))
        names |= {topic: name for (level, topic), name in self.names.items() if level == layer}
        return ({"name": [names.get(topic, "") for topic in range(self._sizes[layer])]} if names else {}) | notes

    def graph(self) -> "nx.DiGraph":
        """The topics' hierarchy or concept graph, for a model that has one.

        Returns:
            A networkx graph with edges from parent to child. A node is (layer, topic) in a layered model, and a topic's
            number in GraphLDA, hLDA and hPAM.

        Examples:
            >>> len(pt.fit("hpam", test, pt.inference.Gibbs(4), num_topics=[4, 2]).graph())
            7
        """
        return self.inferencer.graph(self)

    def paths(self, documents: Any = None) -> list[Any]:
        """Where documents lie in the graph of GraphLDA or hLDA.

        Args:
            documents: By default the fit's own, with the paths that it gave them. For those a loaded fit needs
                `with_corpus`.

        Returns:
            Each document's path as a tuple of `graph()`'s nodes, or a list of them if it has several.

        Examples:
            >>> (path,) = pt.fit("hlda", test, pt.inference.Gibbs(4), num_topics=4).paths(["Clean energy"])
            >>> len(path)
            3
        """
        return self.inferencer.paths(None if documents is None else self.prepare(documents))

    def merge(self, topics: Any, engine: Any = None, *, corpus: Any = None, **options: Any) -> "Fit":
        """Make several topics one, and let inference go on from there.

        Args:
            topics: Their numbers or names; or a list of such lists, each of which becomes one topic.
            engine: By default a short run of the fit's own.
            corpus: The training documents, for a loaded fit; see `with_corpus`.
            **options: `pt.fit`'s `seed`, `threads`, `progress` and `checkpoint`.

        Returns:
            A new fit. The merged topic has the lowest of the numbers, and later topics close up.

        Examples:
            >>> len(fit.merge([0, 3]).topic_word())
            4
        """
        return _curation().merge(self, topics, corpus, engine=engine, **options)

    def split(
        self, topic: int | str, engine: Any = None, *, into: int | None = None, words: Any = None, corpus: Any = None,
        **options: Any,
    ) -> "Fit":  # fmt: skip
        """Cut a topic into parts, and let inference go on from there.

        Args:
            topic: Its number or name.
            engine: As in `merge`.
            into: How many parts; by default two.
            words: A list of words for each part to start from, in that order.
            corpus: As in `merge`.
            **options: As in `merge`.

        Returns:
            A new fit. The largest part keeps the number, and the others come last.

        Examples:
            >>> len(fit.split(2).topic_word())
            6
        """
        return _curation().split(self, topic, into, words, corpus, engine=engine, **options)

    def drop(
        self, topics: Any, engine: Any = None, *, with_words: bool = False, corpus: Any = None, **options: Any
    ) -> "Fit":
        """Remove topics, and let the others take over their tokens.

        Args:
            topics: A number or name, or a list of them.
            engine: As in `merge`.
            with_words: Also make stop words of those that have most of their tokens there.
            corpus: As in `merge`.
            **options: As in `merge`.

        Returns:
            A new fit, in which later topics close up.

        Examples:
            >>> len(fit.drop(4).topic_word())
            4
        """
        return _curation().drop(self, topics, with_words, corpus, engine=engine, **options)

    def update(
        self, documents: Any, engine: Any = None, *, corpus: Any = None, new_topics: int = 0, new_words: bool = True,
        min_df: float | None = None, **options: Any,
    ) -> "Fit":  # fmt: skip
        """Add documents, and go on with the old and the new together.

        Args:
            documents: The new ones: a corpus, a frame, texts or token lists.
            engine: As in `merge`.
            corpus: The old documents, for a loaded fit.
            new_topics: How many topics to add.
            new_words: Let the documents' words join the vocabulary, if they pass the fit's frequency limits.
            min_df: Another lower limit for them.
            **options: As in `merge`.

        Returns:
            A new fit. Topics keep their numbers, and new ones come after them.

        Examples:
            >>> len(fit.update(test).corpus)
            331
        """
        return _curation().update(self, documents, corpus, new_topics, new_words, min_df, engine=engine, **options)

    def refit(self, corpus: Any = None, engine: Any = None, *, more_stop_words: Any = (), **options: Any) -> "Fit":
        """Go on from these topics with other stop words, or other documents.

        Args:
            corpus: By default the fit's own. A `Corpus` brings its own vocabulary, and texts are treated as the fit's
                were.
            engine: As in `merge`.
            more_stop_words: Words to take out.
            **options: As in `merge`.

        Returns:
            A new fit, in which topics keep their numbers.

        Examples:
            >>> "tonight" in fit.refit(more_stop_words=["tonight"]).vocabulary
            False
        """
        return _curation().refit(self, corpus, more_stop_words, engine=engine, **options)

    def match(self, other: "Fit", layer: int = 0) -> "pd.DataFrame":
        """Pair these topics with another fit's. No two get the same partner.

        Args:
            other: A fit, whose vocabulary may differ.
            layer: Of a layered model; 0 is nearest the words.

        Returns:
            A row for each `topic`, with its `name`, its partner (`other`, `other_name`), and their `similarity` from 0
            to 1 over the words that both fits have.

        Examples:
            >>> fit.match(fit).other.tolist()
            [0, 1, 2, 3, 4]
        """
        return match_table(self, other, layer)

    def with_corpus(self, corpus: Any) -> "Fit":
        """Give a loaded fit its training documents again. Other documents are refused, if the fit can tell.

        Args:
            corpus: After updates, all the documents in order, as one corpus or a list of corpora.

        Returns:
            The same fit with them, and so with what it knew of each.

        Examples:
            >>> fit.save("model.ppt")
            >>> len(pt.load("model.ppt").with_corpus(train).documents())
            279
        """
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
        """Let go of the training documents.

        Returns:
            The fit as a saved file has it: what it knows of single documents is sealed until `with_corpus`.

        Examples:
            >>> fit.without_documents().corpus is None
            True
        """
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
        """The training documents' word counts.

        Returns:
            (D, V) if the fit has its corpus, or is a graph that was saved with its documents; otherwise `None`.

        Examples:
            >>> fit.training_counts().shape
            (279, 779)
        """
        return self.inferencer.training_counts() if self.corpus is None else self.corpus.counts

    def to_arviz(
        self,
        corpus: Any = None,
        *,
        draws: int | None = None,
        memory: float = 1000,
        pointwise: bool = True,
        seed: int = 0,
        threads: int | None = None,
    ) -> Any:
        """Export the posterior to ArviZ, with the topics of all draws aligned.

        Args:
            corpus: The training documents, which a loaded fit needs for the `pointwise` groups.
            draws: The most to take of each chain; by default all that a sampler stored, or 100 from a guide.
            memory: Fewer are taken if they exceed this many megabytes.
            pointwise: Include the groups for `loo` and `plot_ppc`. They are worked out when they are first read.
            seed: Fixes the random draws.
            threads: For the likelihood, which does not depend on them; by default every core.

        Returns:
            ArviZ's `InferenceData`, or its `DataTree` from version 1.

        Examples:
            >>> fit.to_arviz(draws=10).posterior["topic_word"].shape
            (1, 10, 5, 779)
        """
        from ppl_topics.results.export import to_arviz  # both build on this module
        from ppl_topics.results.posterior import Posterior

        corpus = self.corpus if corpus is None else self.prepare(corpus)
        posterior = Posterior(self, corpus, draws=draws, seed=seed)
        memory, threads = positive("memory", memory), resolve_threads(threads)
        return to_arviz(posterior, memory, corpus if pointwise else None, seed, threads)

    def save(self, path: str | os.PathLike[str], *, draws: bool = True, keep_documents: bool = False) -> None:
        """Write the fit as one file, for `pt.load`. A save that fails leaves what was there.

        Args:
            path: The file.
            draws: Keep a sampler's draws. Without them the file is much smaller.
            keep_documents: Leave readable what the fit knows of single documents. GraphLDA's includes their words.

        Examples:
            >>> fit.save("model.ppt", draws=False)
            >>> pt.load("model.ppt").draws is None
            True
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
        return (top_columns if by == "top" else frex_columns)(without_pools(self._topics(layer, at), self), count)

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
