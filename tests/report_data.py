"""Small fits for the tests of the report and the plots."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

import ppl_topics as pt

SAVED = sorted((Path(__file__).parent / "fixtures").glob("*.ppt"))
MARKUP = "</script><img src=x><!--"
DOLLARS = "$5 or $\\frac{"
THEMES = [
    ["goal", "match", "team", "coach", "league"],
    ["vote", "law", "senate", "café", MARKUP],
    ["مدرسة", "كتاب", "طالب", "שלום", DOLLARS],
]


def survey():
    """Three plain topics, one a document. Markup, formulas and dollar signs stand wherever users' text can."""
    rng, size = np.random.default_rng(0), 120
    theme = rng.choice(3, size, p=[0.2, 0.5, 0.3])
    tokens = [rng.choice(THEMES[k], rng.integers(8, 20)).tolist() for k in theme]
    columns = {
        f"=team {MARKUP}": [["=1+1", f"<b>{DOLLARS}</b>", 'north, "east"'][k] for k in theme],
        "when": [f"2021-{1 + row % 6:02}-{1 + row % 28:02}" for row in range(size)],
        "email": [f"person{row}@example.org" for row in range(size)],
    }
    corpus = replace(
        pt.Corpus.from_tokens(tokens),
        texts=np.array([f"Confidential{row} {' '.join(words)}" for row, words in enumerate(tokens)], object),
        columns={name: np.array(cells, object) for name, cells in columns.items()},
    )
    weights = [[(5 - own.index(word) if word in own else 1e-3) for word in corpus.vocabulary] for own in THEMES]
    return replace(pt.from_topics(weights, corpus.vocabulary), corpus=corpus)


def saved(name):
    return pt.load(next(path for path in SAVED if path.name.startswith(name)))


def with_documents(fit, size=30):
    """Random documents and proportions for a loaded fit, so that no sampler has to be compiled."""
    rng = np.random.default_rng(0)
    corpus = pt.Corpus.from_counts(rng.poisson(1, (size, len(fit.vocabulary))), fit.vocabulary, np.arange(size) % 3)
    asked = {"side": ["left", "right"], "year": [2001, 2008], "by": ["B", "A; C"]}  # by the fixtures with covariates
    corpus = replace(corpus, columns={name: np.resize(cells, size) for name, cells in asked.items()})
    return corpus, [rng.dirichlet(np.ones(len(fit.topic_word(layer))), size) for layer in range(fit.num_layers)]


def hyperbolic(geometry="poincare", dimension=6, num_topics=(5, 2)):
    model = pt.models.HyperMiner(num_topics, geometry=geometry, embedding_dim=dimension, hidden_dim=8)
    return pt.fit(model, survey().corpus, pt.inference.SVI(epochs=2, start="random"), threads=1)


def content_of(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"), re.DOTALL)[1])
