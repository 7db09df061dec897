"""The protocol that every benchmark shares: data, counts, timing and the table of results."""

import argparse
import gzip
import json
import os
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import ppl_topics as pt
from ppl_topics.corpus import Corpus

T = TypeVar("T")
DATA = Path(os.environ.get("PPL_TOPICS_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
_REVIEWS = ("amazon", "tripadvisor", "tripadvisor-100k", "yelp")


def records(name: str) -> list[dict[str, Any]]:
    """A corpus's documents: `text`, `label`, and `split` ("train" or "test")."""
    path = DATA / f"{name}.jsonl.gz"
    if not path.exists():
        raise SystemExit(f"{path} is missing; docs/benchmarks.md says what PPL_TOPICS_DATA should point to")
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def vectorizer(name: str) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    least, words = (20, 5000) if name in _REVIEWS else (5, 8000)
    pattern = r"(?u)\b[a-zA-Z]{3,}\b"
    return CountVectorizer(stop_words="english", token_pattern=pattern, max_df=0.5, min_df=least, max_features=words)


@cache
def splits(name: str, words: int | None = None) -> tuple[Corpus, Corpus]:
    """(train, test), counted by scikit-learn so that no library gains from its own tokeniser. For another number of
    `words` than the protocol's, two documents suffice for a word."""
    documents, counter = records(name), vectorizer(name)
    if words:
        counter.set_params(max_features=words, min_df=2)
    corpora = []
    for split, count in (("train", counter.fit_transform), ("test", counter.transform)):
        part = [document for document in documents if document["split"] == split]
        counts = count([document["text"] for document in part])
        corpus = Corpus.from_counts(counts, counter.get_feature_names_out(), [document["label"] for document in part])
        corpora.append(corpus[~corpus.empty])
    return corpora[0], corpora[1]


def token_lists(corpus: Corpus) -> list[list[str]]:
    words = np.repeat(np.array(corpus.vocabulary, object)[corpus.counts.indices], corpus.counts.data)
    return [part.tolist() for part in np.split(words, np.cumsum(corpus.lengths)[:-1])]


def tomotopy_lda(corpus: Corpus, num_topics: int, seed: int = 0, learn_alpha: bool = True) -> Any:
    """The peer to beat, ready to train: η = 0.01, and α from 0.1."""
    import tomotopy

    model = tomotopy.LDAModel(k=num_topics, alpha=0.1, eta=0.01, seed=seed)
    model.optim_interval = 10 if learn_alpha else 0
    for tokens in token_lists(corpus):
        model.add_doc(tokens)
    return model


def tomotopy_fit(model: Any, vocabulary: list[str]) -> Any:
    """Its topics as a `Fit`, to be scored like ours."""
    topics = np.array([model.get_topic_word_dist(k) for k in range(model.k)])
    column = {word: i for i, word in enumerate(model.used_vocabs)}
    return pt.from_topics(topics[:, [column[word] for word in vocabulary]], vocabulary, model.alpha)


def timed(work: Callable[[], T], repeats: int = 1, clock: Callable[[], float] = time.perf_counter) -> tuple[float, T]:
    """The shortest time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        began = clock()
        result = work()
        times.append(clock() - began)
    return min(times), result


def spent(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """`timed`, in processor seconds."""
    return timed(work, repeats, time.process_time)


def row(measure: str, ours: str, peer: str = "", result: str = "", target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"| {measure} | {ours} | {peer} | {result} | {target} | {verdict} |", flush=True)


def main(description: str | None, parts: Mapping[str, Callable[[str], None]], corpora: list[str]) -> None:
    """Run the chosen parts on the chosen corpora, and print one Markdown table."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--corpus", nargs="+", default=corpora)
    arguments = parser.parse_args()
    print("| Measure | Ours | Peer | Result | Target | |\n|---|---|---|---|---|---|")
    for corpus in arguments.corpus:
        for part in arguments.only:
            parts[part](corpus)
