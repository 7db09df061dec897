"""The models with covariates, correlations, time and repeats, beside R's stm, topica and tomotopy."""

import argparse
import json
import warnings
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

import ppl_topics as pt
from benchmarks.common import DATA, records, row, spent, splits, token_lists, vectorizer
from ppl_topics.corpus.formula import Formula
from ppl_topics.inference import Gibbs
from ppl_topics.results.inferencer import mixture_log_probs

FORMULA, STM_SCORE, PERIODS = "~ rating + s(day)", -6.898, 12
#: Words that name a topic, and the sign of its effect for liberal blogs in stm's fit.
NAMED = {"bush fox": 1, "clinton biden": 1, "wright ayer": -1, "global warm": -1}


def fitted(name: str, corpus: pt.Corpus, engine: Gibbs, **settings: Any) -> tuple[float, pt.Fit]:
    return spent(lambda: pt.fit(name, corpus, engine, threads=1, **settings))


def warmed(name: str, corpus: pt.Corpus, **settings: Any) -> None:
    with warnings.catch_warnings(action="ignore"):
        fitted(name, corpus[:: len(corpus) // 150], Gibbs(2), **settings)


@cache
def poliblog() -> tuple[pt.Corpus, sparse.csr_matrix, np.ndarray]:
    """All posts without stm's held-out tokens, those tokens, and flags of the posts that have any."""
    posts, counter = pd.DataFrame(records("poliblog")), CountVectorizer(analyzer=str.split)
    counts, held = counter.fit_transform(posts.text), counter.transform(posts.heldout.str.join(" "))
    corpus = pt.Corpus.from_counts(counts - held, counter.get_feature_names_out())
    return corpus.with_columns(posts[["rating", "day", "blog"]]), held, (posts.split == "test").to_numpy()


def stm_score(proportions: np.ndarray, topics: np.ndarray) -> float:
    _, held, test = poliblog()
    logs = held[test].astype(float)
    logs.data *= mixture_log_probs(proportions[test], topics, logs)
    return float(np.mean(logs.sum(1) / held[test].sum(1)))


def named_effects(fit: pt.Fit) -> str:
    """Of the topic that is most like each of stm's four."""
    table, found = pt.estimate_effects(fit, FORMULA), []
    table = table[table.term.str.startswith("rating")].set_index("topic")
    theirs = json.loads((DATA / "poliblog-stm.json").read_text())["topics"]
    for words, sign in NAMED.items():
        like = max(theirs, key=lambda topic: sum(word in topic["prob"] + topic["frex"] for word in words.split()))
        columns = [fit.vocabulary.index(word) for word in {*like["prob"], *like["frex"]}]
        effect = table.loc[np.sqrt(fit.topic_word()[:, columns]).sum(1).argmax()]
        wrong = "" if effect.estimate * sign > 0 else " WRONG SIGN"
        found.append(f"{words}: {effect['name']} {effect.estimate:+.3f} ({effect.low:+.3f}, {effect.high:+.3f}){wrong}")
    return "; ".join(found)


def topica() -> None:
    """Both get the same terms. Our time is to convergence of the topics; `draws` times the rest."""
    import topica as peer

    corpus = poliblog()[0]
    terms, documents = Formula.of(FORMULA, corpus).encode(corpus)[:, 1:], token_lists(corpus)
    model = peer.STM(20, seed=0)
    seconds, _ = spent(lambda: model.fit(documents, prevalence=terms, num_threads=1))
    order = pd.Index(model.vocabulary).get_indexer(corpus.vocabulary)
    score = stm_score(np.asarray(model.doc_topic), np.asarray(model.topic_word)[:, order])
    for name, limit in (("dmr", 0.5), ("stm", 1)):
        warmed(name, corpus, prevalence=FORMULA)
        own, fit = fitted(name, corpus, Gibbs(until=()), prevalence=FORMULA)
        found = stm_score(fit.transform(corpus), fit.topic_word())
        row(f"{name}: held-out score", f"{found:.3f}", f"{score:.3f}", "", str(STM_SCORE), found >= STM_SCORE)
        ours, ratio = f"{own:.1f} ({fit.run.steps} sweeps)", own / seconds
        row(f"{name}: seconds", ours, f"{seconds:.1f}", f"{ratio:.2f}×", f"{limit}×", ratio <= limit)
        row(f"{name}: effects of a liberal blog", named_effects(fit))


def seeded() -> None:
    """Whether stm's effects come with its topics."""
    seeds = [topic["prob"] + topic["frex"] for topic in json.loads((DATA / "poliblog-stm.json").read_text())["topics"]]
    corpus = poliblog()[0]
    fit = fitted("dmr", corpus, Gibbs(200), prevalence=FORMULA, seed_words=seeds)[1]
    row(
        "dmr with stm's topics as seeds",
        f"{stm_score(fit.transform(corpus), fit.topic_word()):.3f}",
        named_effects(fit),
    )


def anchored() -> None:
    """Whether stm's topics come with its start, which is from anchor words."""
    corpus = poliblog()[0]
    fit = fitted("dmr", corpus, Gibbs(200, start="anchors"), prevalence=FORMULA)[1]
    row("dmr from anchor words", f"{stm_score(fit.transform(corpus), fit.topic_word()):.3f}", named_effects(fit))


def draws() -> None:
    for name in ("dmr", "stm"):
        with warnings.catch_warnings(record=True, action="always") as caught:
            seconds, fit = fitted(name, poliblog()[0], Gibbs(), prevalence=FORMULA)
        said = " ".join(str(each.message) for each in caught)
        row(f"{name}: the default fit", f"{seconds:.0f} s, {fit.run.steps} sweeps", "", said)


def tomotopy_topics(name: str, train: pt.Corpus, periods: np.ndarray) -> tuple[float, np.ndarray]:
    """Seconds for 500 sweeps, and (periods or 1, K, V) topics."""
    import tomotopy as tp

    kinds = {"dmr": tp.DMRModel, "ctm": tp.CTModel, "dtm": tp.DTModel, "hdp": tp.HDPModel}
    model = kinds[name](seed=0, **{"dtm": {"k": 20, "t": PERIODS}, "hdp": {"initial_k": 20}}.get(name, {"k": 20}))
    for tokens, rating, period in zip(token_lists(train), train.columns["rating"], periods, strict=True):
        model.add_doc(tokens, **{"dmr": {"metadata": rating}, "dtm": {"timepoint": int(period)}}.get(name, {}))
    seconds, _ = spent(lambda: model.train(500, workers=1))
    live = [k for k in range(model.k) if name != "hdp" or model.is_live_topic(k)]
    sets = [(period,) for period in range(PERIODS)] if name == "dtm" else [()]
    topics = np.array([[model.get_topic_word_dist(k, *period) for k in live] for period in sets])
    return seconds, topics[..., pd.Index(list(model.used_vocabs)).get_indexer(train.vocabulary)]


def perplexity(topics: np.ndarray, test: pt.Corpus, periods: np.ndarray) -> float:
    """Of (periods or 1, K, V) topics alone, by the shared fold-in."""
    from ppl_topics.evaluation.held_out import completion, shared_log_probs

    (seen, held), total = completion(test), 0.0
    for period, own in enumerate(topics):
        rows = np.flatnonzero(periods % len(topics) == period)
        total += held[rows].data @ shared_log_probs(own / own.sum(1, keepdims=True), seen[rows], held[rows], 1)
    return float(np.exp(-total / held.sum()))


def tomotopy(names: tuple[str, ...] = ("dmr", "ctm", "dtm", "hdp")) -> None:
    """On poliblog, with twelve months as the periods. Ours runs ever longer until it is as good."""
    corpus, _, flags = poliblog()
    months = (corpus.columns["day"] - 1) * PERIODS // 366
    corpus = corpus.with_columns({"month": months})
    train, test = corpus[~flags], corpus[flags]
    for name in names:
        seconds, topics = tomotopy_topics(name, train, months[~flags])
        target = perplexity(topics, test, months[flags])
        settings: Any = {"dmr": {"prevalence": "~ rating"}, "dtm": {"time": "month", "periods": PERIODS}}.get(name, {})
        settings["num_topics"] = topics.shape[1]  # our HDP gets room for no more than theirs has found
        warmed(name, train, **settings)
        for sweeps in (12, 24, 48, 96, 192):
            with warnings.catch_warnings(action="ignore"):
                own, fit = fitted(name, train, Gibbs(sweeps), **settings)
            found = perplexity(fit.parameters.get("topic_word", fit.topic_word()[None]), test, months[flags])
            if found <= target:
                break
        ours = f"{found:,.0f} in {own:.1f} s ({sweeps} sweeps, {len(fit.topic_word())} topics)"
        theirs, ratio = f"{target:,.0f} in {seconds:.0f} s ({topics.shape[1]} topics)", seconds / own
        row(f"{name}: perplexity", ours, theirs, f"{ratio:.0f}×", "5×", found <= target and ratio >= 5)


def debates() -> None:
    """Passages of 200 words, with whole speeches held out, and each fit's own inference."""
    frame = pd.DataFrame(records("un-debates"))
    frame = frame.assign(
        text=[[" ".join(w[i : i + 200]) for i in range(0, len(w), 200)] for w in frame.text.str.split()]
    )
    frame, counter = frame.explode("text", ignore_index=True).dropna(subset="text"), vectorizer("un-debates")
    flags = (frame.split == "test").to_numpy()
    counts = counter.fit(frame.text[~flags]).transform(frame.text)
    corpus = pt.Corpus.from_counts(counts, counter.get_feature_names_out()).with_columns(frame[["year"]])
    train, test = corpus[~flags & ~corpus.empty], corpus[flags & (corpus.lengths > 1)]
    (plain_seconds, plain), (seconds, fit) = fitted("lda", train, Gibbs()), fitted("dtm", train, Gibbs(), time="year")
    theirs, ours = (pt.perplexity(each, test, inference="own") for each in (plain, fit))
    figures = f"{ours:,.0f} in {seconds:.0f} s", f"{theirs:,.0f} in {plain_seconds:.0f} s", f"{ours / theirs - 1:+.1%}"
    row("dtm against LDA on un-debates", *figures, "−5%", ours <= 0.95 * theirs)
    for words in zip(*(fit.top_words(6, at={"year": year}) for year in (1950, 1975, 2000, 2020)), strict=True):
        row("1950, 1975, 2000 and 2020", *map(" ".join, words))


def bursts() -> None:
    train, test = splits("20ng")
    (plain_seconds, plain), (seconds, fit) = (fitted(n, train, Gibbs(), num_topics=50) for n in ("lda", "bursty-lda"))
    theirs, ours = (pt.perplexity(each, test, inference="own") for each in (plain, fit))
    figures = f"{ours:,.0f} in {seconds:.0f} s", f"{theirs:,.0f} in {plain_seconds:.0f} s", f"{ours / theirs - 1:+.1%}"
    row("bursty-lda against LDA on 20 Newsgroups", *figures, "−30%", ours <= 0.7 * theirs)
    row("Their NPMI", *(f"{pt.coherence(each, train):.3f}" for each in (fit, plain)))
    row("Its concentration, and some topics", f"{fit.parameters['concentration']:.0f}", "; ".join(fit.topic_names()))


def number() -> None:
    """The default `hdp`, with room for 100, on corpora from LDA."""
    for topics, documents, words in ((4, 200, 100), (10, 1000, 500)):
        corpora = (
            pt.simulate(pt.models.LDA(topics, 0.2, 0.05), documents, 60, words, seed)[0] for seed in range(10, 20)
        )
        found = [len(fitted("hdp", corpus, Gibbs())[1].topic_word()) for corpus in corpora]
        row(f"hdp: topics in {documents:,} documents", str(found), "", "", str(topics), set(found) == {topics})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (topica, seeded, anchored, draws, tomotopy, debates, bursts, number)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    print("| Measure | Ours | Peer | Result | Target | |\n|---|---|---|---|---|---|")
    for name in parser.parse_args().only:
        parts[name]()
