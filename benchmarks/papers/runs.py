"""The fits behind the TopicNet and HyperMiner tables: the papers' sizes, and the options that reduce them."""

import argparse
import inspect
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, partial
from typing import Any

import numpy as np

import ppl_topics as pt
from benchmarks.common import records, spent, vectorizer
from benchmarks.papers import store
from ppl_topics import catalog
from ppl_topics.evaluation.held_out import hold_out
from ppl_topics.inference import Gibbs
from ppl_topics.taxonomy import TopicTree, topic_tree

_NARROWEST = 8  # `widest` takes no layer below this
#: A fit's scores, from the fit, the training documents and the test documents.
Measure = Callable[[pt.Fit, pt.Corpus, pt.Corpus], list[float]]


def _option(default: int | None, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class Protocol:
    seeds: int = _option(5, "fits of each model (default: 5)")
    widest: int | None = _option(None, "scale the layers down until the bottom one has at most this many topics")
    words: int | None = _option(None, "at most this many words")
    documents: int | None = _option(None, "at most this many documents of each split, chosen at random")
    epochs: int | None = _option(None, "for the neural models (default: until the bound levels off)")
    sweeps: int | None = _option(None, "for the samplers (default: until the log joint levels off)")
    threads: int = _option(1, "for each fit (default: 1)")
    models: tuple[str, ...] | None = None

    def chosen(self, rows: Iterable[str]) -> list[str]:
        """Of a table's rows, such as "SawETM, 5", those that `models` names whole or by their model."""
        return [row for row in rows if not self.models or {row, row.split(", ")[0]} & set(self.models)]

    def narrowed(self, widths: Sequence[int]) -> tuple[int, ...]:
        scale = min((self.widest or widths[0]) / widths[0], 1)
        return tuple(max(round(scale * width), min(width, _NARROWEST)) for width in widths)

    def corpora(self, name: str, words: int) -> tuple[pt.Corpus, pt.Corpus]:
        return _corpora(name, min(words, self.words or words), self.documents)

    def __str__(self) -> str:
        changed = [
            f"--{f.name} {shlex.join(value) if isinstance(value, tuple) else value}"
            for f in fields(self)
            if (value := getattr(self, f.name)) != f.default
        ]
        return f"Changed from the full protocol by `{' '.join(changed)}`." if changed else "The full protocol."


@cache
def _corpora(name: str, words: int, most: int | None) -> tuple[pt.Corpus, pt.Corpus]:
    """The shared protocol's counts at a paper's size of vocabulary, for which two documents must suffice for a word."""
    counter, documents, parts = vectorizer(name).set_params(max_features=words, min_df=2), records(name), []
    for split, count in (("train", counter.fit_transform), ("test", counter.transform)):
        part = [document for document in documents if document["split"] == split]
        part = [part[i] for i in sorted(np.random.default_rng(0).permutation(len(part))[:most])]
        counts = count([document["text"] for document in part])
        corpus = pt.Corpus.from_counts(counts, counter.get_feature_names_out(), [d["label"] for d in part])
        parts.append(corpus[~corpus.empty])
    return parts[0], parts[1]


@dataclass(frozen=True)
class Experiment:
    """One corpus and one stack of layers, on which several models are fitted."""

    protocol: Protocol
    corpus: str
    words: int
    limits: tuple[int, ...]  # the paper's widths, bottom first
    #: Whether WordNet sets the widths, within those limits. It does so for every model, so that they compare.
    from_tree: bool = False
    #: Whether a fit sees only the four fifths of the training tokens that `pt.perplexity` does not score.
    completion: bool = False

    @property
    def corpora(self) -> tuple[pt.Corpus, pt.Corpus]:
        return self.protocol.corpora(self.corpus, self.words)

    @property
    def widths(self) -> list[int]:
        return _tree(self).widths if self.from_tree else list(self.protocol.narrowed(self.limits))

    def sizes(self, depth: int | None = None) -> str:
        train, widths = self.corpora[0], ", ".join(map(str, self.widths[:depth]))
        return f"`{self.corpus}`: {len(train):,} training documents, {len(train.vocabulary):,} words, widths {widths}."

    def scores(self, measure: Measure, model: str, depth: int, keep: bool = False, **settings: Any) -> np.ndarray:
        """(seeds, scores) of a model on the bottom `depth` layers. `keep` also stores the first fit, for `kept`."""

        def score(seed: int) -> list[float]:
            stored = keep and not seed
            fit = self.kept(model, depth, **settings) if stored else self.fit(model, depth, seed, **settings)
            return measure(fit, *self.corpora)

        key = inspect.getsource(measure), self._key(model, depth, settings)
        return np.array([store.remembered((key, seed), partial(score, seed)) for seed in range(self.protocol.seeds)])

    def kept(self, model: str, depth: int, **settings: Any) -> pt.Fit:
        path = store.place(self._key(model, depth, settings), ".ppt")
        if not path.exists():
            self.fit(model, depth, 0, **settings).save(path, draws=False)
        return pt.load(path)

    def fit(self, model: str, depth: int, seed: int, **settings: Any) -> pt.Fit:
        entry, train = catalog.entry(model), self.corpora[0]
        if getattr(entry.model, "default_penalty", "none") != "none":
            settings["taxonomy"] = TopicTree(_tree(self).names[:depth], _tree(self).parents[:depth])
            settings["knowledge"] = "paper"
        settings["num_topics"] = self.widths[:depth] if entry.layered else self.widths[0]
        engine = entry.engine(self.protocol.sweeps if entry.engine is Gibbs else self.protocol.epochs)
        seen = hold_out(train)[0] if self.completion else train
        seconds, fit = spent(lambda: pt.fit(model, seen, engine, seed=seed, threads=self.protocol.threads, **settings))
        work = f"{fit.run.steps} {engine.unit}s, {seconds:.0f} s of processor time"
        print(f"{self.corpus}, {model}, depth {depth}, seed {seed}: {work}", file=sys.stderr)
        return fit

    def _key(self, model: str, depth: int, settings: Mapping[str, Any]) -> Any:
        """More seeds or models add to the fits that there are."""
        return (
            vars(self) | {"protocol": vars(self.protocol) | {"seeds": None, "models": None}},
            model,
            depth,
            sorted(settings.items()),
        )


@cache
def _tree(experiment: Experiment) -> TopicTree:
    return topic_tree("wordnet", experiment.corpora[0].vocabulary, experiment.protocol.narrowed(experiment.limits))


def count(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return number


def main(description: str | None, parts: Mapping[str, Callable[[Protocol], None]]) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--models", nargs="+", metavar="ROW", help='only these rows, such as LDA or "SawETM, 5"')
    for option in fields(Protocol)[:-1]:
        parser.add_argument(f"--{option.name}", type=count, default=option.default, metavar="N", **option.metadata)
    options = vars(parser.parse_args())
    chosen, protocol = options.pop("only"), Protocol(**options | {"models": tuple(options["models"] or ()) or None})
    print(f"# {description}\n{protocol}", flush=True)
    for part in chosen:
        parts[part](protocol)
