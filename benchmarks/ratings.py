"""What negation and ordered ratings do to predictions, and how often effects' intervals cover planted ones."""

import numpy as np
from scipy.special import expit

import ppl_topics as pt
from benchmarks.common import main, records, row
from ppl_topics.inference import SVI, Gibbs

EFFECTS = np.array([-1.0, -0.4, 0, 0.4, 1.0])


def accuracy(name: str) -> None:
    """The peer is the same model without negation, and with the stars as unordered classes."""
    documents, scores = records(name), {}
    texts, stars = [each["text"] for each in documents], [int(each["rating"]) for each in documents]
    for negation in (True, False):
        corpus = pt.Corpus.from_texts(texts, stars, negation=negation)
        train, test = corpus.split(np.array([each["split"] == "test" for each in documents]))
        for model, engine in (("slda", Gibbs(150, start="warm")), ("supanchor", None)):
            fit = pt.fit(model, train.with_data(train.labels == 5), engine, num_topics=20, threads=1)
            found = {"five stars or not": np.mean(fit.predict(test) == (test.labels == 5))}
            fit = pt.fit(model, train, engine, num_topics=20, threads=1, response=None if negation else "multiclass")
            errors = np.abs(fit.predict(test) - test.labels)
            found |= {"exact stars": np.mean(errors == 0), "mean error": errors.mean()}
            found["not clean, never friendly"] = fit.predict(["not clean, never friendly"])[0]
            for measure, value in found.items():
                scores.setdefault(f"{name}, {model}: {measure}", []).append(f"{value:.3g}")
    for measure, values in scores.items():
        row(measure, *values)


def coverage(name: str) -> None:
    """Twenty corpora of 600 documents of 40 tokens, with five topics."""
    covered: dict[str, list[float]] = {}
    for seed in range(20 * (name == "yelp")):  # once, since it reads no corpus
        corpus, truth = pt.simulate(pt.models.LDA(5, 0.3, 0.05), 600, 40, 200, seed)
        rng, scores = np.random.default_rng(seed), truth["doc_topic"] @ EFFECTS
        stars = np.clip(np.round(3 + scores + 0.6 * rng.standard_normal(600)), 1, 5).astype(int)
        labels = {"ratings": (stars, EFFECTS), "binary": (rng.random(600) < expit(2 * scores), 2 * EFFECTS)}
        for kind, (values, planted) in labels.items():
            for model, engine in (("slda", None), ("slda-theta", SVI(60))):
                fit = pt.fit(model, corpus.with_data(values), engine, num_topics=5, threads=1)
                table = pt.label_effects(fit).iloc[pt.match_topics(truth["topic_word"], fit.topic_word())]
                covered.setdefault(f"{model}, {kind}", []).extend((table.low < planted) & (planted < table.high))
    for measure, flags in covered.items():
        row(f"{measure}: 95% intervals that cover", f"{sum(flags)} of {len(flags)}")


if __name__ == "__main__":
    main(__doc__, {"accuracy": accuracy, "coverage": coverage}, ["tripadvisor", "yelp"])
