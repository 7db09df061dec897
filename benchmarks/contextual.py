"""The contextual model against BERTopic on headlines, against LDA on newsgroups, and on German.

Embeddings are kept in the folder that PPL_TOPICS_EMBEDDINGS names. Times leave the encoding out.
"""

import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import normalized_mutual_info_score
from threadpoolctl import threadpool_limits

import ppl_topics as pt
from benchmarks.common import main, records, row, spent, vectorizer
from ppl_topics.corpus.embeddings import MULTILINGUAL, SUGGESTED
from ppl_topics.inference import SVI, Gibbs

CACHE = Path(os.environ.get("PPL_TOPICS_EMBEDDINGS", Path(tempfile.gettempdir()) / "ppl-topics-embeddings"))
PIECES = 48  # of a post that are embedded
#: Model-written pairs.
PAIRS = [
    ("Rebels capture a city in eastern Libya", "Aufständische erobern eine Stadt im Osten Libyens"),
    ("Radiation leaks from a Japanese nuclear plant", "Strahlung tritt aus japanischem Atomkraftwerk aus"),
    ("Storms and floods destroy hundreds of homes", "Stürme und Überschwemmungen zerstören Hunderte Häuser"),
    ("Central bank raises interest rates", "Zentralbank erhöht die Zinsen"),
    ("Oil prices climb to a record", "Ölpreise steigen auf einen Rekord"),
    ("Drug lowers the risk of breast cancer", "Medikament senkt das Risiko für Brustkrebs"),
    ("Children eat too much sugar, doctors warn", "Kinder essen zu viel Zucker, warnen Ärzte"),
    ("Hackers steal millions of passwords", "Datendiebe stehlen Millionen Passwörter"),
    ("A cheaper phone with a larger screen", "Ein billigeres Handy mit größerem Bildschirm"),
    ("Jury finds the accused guilty of murder", "Geschworene sprechen den Angeklagten des Mordes schuldig"),
    ("Police arrest a suspect after a shooting", "Polizei nimmt nach Schießerei einen Verdächtigen fest"),
    ("Late goal decides the championship game", "Spätes Tor entscheidet das Meisterschaftsspiel"),
    ("Coach is fired after a losing season", "Übungsleiter nach verlorener Saison entlassen"),
    ("Singer releases her first album in years", "Sängerin veröffentlicht ihre erste Platte seit Jahren"),
    ("A comedy opens at the theatre", "Eine Komödie feiert Premiere im Schauspielhaus"),
    ("Opposition wins the parliamentary election", "Gegner der Regierung gewinnen die Parlamentswahl"),
    ("Thousands protest against the president", "Tausende demonstrieren gegen den Präsidenten"),
    ("Lawmakers cut the budget for schools", "Abgeordnete kürzen den Haushalt für Schulen"),
    ("Carmaker reports higher quarterly profit", "Autohersteller meldet höheren Quartalsgewinn"),
    ("Space shuttle returns to Earth", "Raumfähre kehrt zur Erde zurück"),
]


def embedded(name: str, texts: list[str], pieces: int = 256) -> np.ndarray:
    if not (path := CACHE / f"{name}.npy").exists():
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(SUGGESTED)
        model.max_seq_length = pieces
        CACHE.mkdir(exist_ok=True)
        np.save(path, model.encode(texts))
    return np.load(path)


def headlines(first: int, size: int) -> tuple[list[str], list[str]]:
    documents = records("tmn")
    chosen = [documents[i] for i in np.random.default_rng(0).permutation(len(documents))[first : first + size]]
    return [each["text"] for each in chosen], [each["label"] for each in chosen]


def bertopic(_: str) -> None:
    from bertopic import BERTopic

    (texts, labels), counter = headlines(0, 4000), vectorizer("tmn").set_params(min_df=3)
    corpus = pt.Corpus.from_counts(counter.fit_transform(texts), counter.get_feature_names_out())
    corpus = corpus.with_data(embeddings=embedded("headlines", texts))

    def ours(name: str, engine: Any, seed: int) -> tuple[Any, pt.Fit]:
        fit = pt.fit(name, corpus, engine, num_topics=20, seed=seed, threads=1)
        return fit.transform(corpus, threads=1).argmax(1), fit

    def theirs(_: int) -> tuple[Any, pt.Fit]:
        model = BERTopic(nr_topics=21, vectorizer_model=vectorizer("tmn").set_params(min_df=1, max_df=1.0))
        topics = model.fit_transform(texts, corpus.embeddings)[0]
        topics = model.reduce_outliers(texts, topics, strategy="embeddings", embeddings=corpus.embeddings)
        words = model.vectorizer_model.get_feature_names_out()
        known = np.isin(words, corpus.vocabulary)
        return topics, pt.from_topics(model.c_tf_idf_.toarray()[-20:, known], words[known])

    runs: dict[str, tuple[Callable[[int], Any], int]] = {
        "contextual": (lambda seed: ours("contextual", None, seed), 5),
        "contextual, Gibbs(60)": (lambda seed: ours("contextual", Gibbs(60), seed), 3),
        "contextual, SVI": (lambda seed: ours("contextual", SVI(), seed), 1),
        "LDA": (lambda seed: ours("lda", None, seed), 1),
        "BERTopic": (theirs, 2),
    }
    for name, (run, seeds) in runs.items():
        with threadpool_limits(1):
            times, results = zip(*(spent(lambda: run(seed)) for seed in range(seeds)), strict=True)  # noqa: B023
        scores = [(normalized_mutual_info_score(labels, top), pt.coherence(fit, corpus)) for top, fit in results]
        for measure, values in zip(("NMI", "NPMI", "seconds"), [*np.transpose(scores), times], strict=True):
            row(f"{name}: {measure}", f"{np.mean(values):.3f}", result=", ".join(f"{each:.3f}" for each in values))
        for words in results[0][1].top_words(7) if name == "contextual" else ():
            row("topic", " ".join(words))


def newsgroups(_: str) -> None:
    counter, corpora = vectorizer("20ng"), []
    for split, count in (("train", counter.fit_transform), ("test", counter.transform)):
        part = [each for each in records("20ng") if each["split"] == split]
        counts, labels = count(texts := [each["text"] for each in part]), [each["label"] for each in part]
        corpus = pt.Corpus.from_counts(counts, counter.get_feature_names_out(), labels)
        corpus = corpus.with_data(embeddings=embedded("20ng", texts, PIECES) if split == "train" else None)
        corpora.append(corpus[~corpus.empty])
    (train, test), found = corpora, []
    for name in ("contextual", "lda"):
        taken, fit = spent(lambda name=name: pt.fit(name, train, num_topics=50, threads=1))
        with warnings.catch_warnings(action="ignore", category=pt.InputWarning):  # the test posts have no embeddings
            scores = {"perplexity": pt.perplexity(fit, test), "own": pt.perplexity(fit, test, inference="own")}
            scores |= {f"test {key}, words alone": value for key, value in pt.clustering(fit, test).items()}
        scores |= {f"training {key}": value for key, value in pt.clustering(fit, train).items()}
        found.append(scores | {"NPMI": pt.coherence(fit, train), "diversity": pt.diversity(fit), "seconds": taken})
    for measure in found[0]:
        row(f"20ng: {measure}", *(f"{each[measure]:.4g}" for each in found))


def german(_: str) -> None:
    fit = pt.fit("contextual", headlines(4000, 2000)[0], num_topics=15, encoder=MULTILINGUAL, threads=1)
    english, translated = (fit.prepare(list(texts)) for texts in zip(*PAIRS, strict=True))
    first, second = (fit.transform(each).argmax(1) for each in (english, translated))
    row("German with no known word", f"{translated.empty.sum()} of {len(PAIRS)}")
    row("German with its translation's top topic", f"{np.sum(first == second)} of {len(PAIRS)}")
    for (_, text), topic in zip(PAIRS, second, strict=True):
        row(text, " ".join(fit.top_words(5)[topic]))


if __name__ == "__main__":
    main(__doc__, {"bertopic": bertopic, "newsgroups": newsgroups, "german": german}, ["tmn"])
