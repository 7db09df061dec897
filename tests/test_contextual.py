"""The model of words and sentence embeddings: its density, its fits, what it saves, and its encoders."""

import pickle
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import normalized_mutual_info_score

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.corpus import embeddings
from ppl_topics.diagnostics import embedded
from ppl_topics.inference import SVI, Gibbs
from ppl_topics.models import Contextual
from ppl_topics.models.parts.spherical import SphericalMixture
from ppl_topics.results import storage

THEMES = ["goal match coach league striker", "vote senate law election minister", "stocks bank profit market shares"]
WORDS = [theme.split() for theme in THEMES]
GERMAN = ["Tor", "Wahl", "Aktien"]
THEME = np.arange(90) % 3
_rng = np.random.default_rng(0)
#: Two words of its theme, and one of any.
TEXTS = [" ".join([*_rng.choice(WORDS[k], 2), _rng.choice(np.ravel(WORDS)), f"no{d}"]) for d, k in enumerate(THEME)]


class Encoder:
    """A word's vector is its theme's, with noise of its own."""

    def __init__(self, *name, seed=0, **options):
        self.seed, self.read = seed, []

    def encode(self, texts, **options):
        self.read += texts
        return np.array([sum(map(self.vector, text.split()), np.zeros(12)) for text in texts])

    def vector(self, word):
        own = [word in [*words, german] for words, german in zip(WORDS, GERMAN, strict=True)]
        return np.pad(own, (0, 9)) + 0.15 * np.random.default_rng([self.seed, *word.encode()]).standard_normal(12)


@pytest.fixture(scope="module")
def fit():
    return pt.fit("contextual", TEXTS, Gibbs(24), num_topics=3, encoder=Encoder(), threads=1)


@pytest.fixture
def hub(monkeypatch):
    """In sentence-transformers' place: records how it is called, and has nothing on this machine."""
    calls = []

    def opened(name, **options):
        calls.append(options)
        if options["local_files_only"]:
            raise OSError("not in the cache")
        return Encoder()

    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=opened))
    yield calls
    embeddings._opened.cache_clear()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 5), st.integers(2, 6), st.floats(0.05, 2))
def test_the_mixture_is_torchs_and_a_missing_value_says_nothing(size, width, spread):
    rng, dist = np.random.default_rng(size), torch.distributions
    shares, centres, values = map(torch.tensor, (rng.dirichlet([1] * size), *rng.normal(size=(2, size, width))))
    ours = SphericalMixture(shares, centres, torch.tensor(spread).double())
    parts = dist.Independent(dist.Normal(centres, ours.spread), 1)
    assert ours.log_prob(values).allclose(dist.MixtureSameFamily(dist.Categorical(shares), parts).log_prob(values))
    assert ours.responsibilities(values).allclose((shares.log() + parts.log_prob(values[:, None])).softmax(1))
    assert ours.log_prob(0 * values).abs().max() < 1e-9 and ours.responsibilities(0 * values).allclose(shares)


@pytest.mark.parametrize("engine", [Gibbs(24), SVI(20)])
def test_simulated_topics_are_found_from_two_words_and_an_embedding(engine):
    fixed = {"centres": np.eye(3, 8), "shares": [0.5, 0.3, 0.2], "alpha": [0.02] * 3, "weight": 5.0, "eta": 0.2}
    corpus, truth = pt.simulate(Contextual(3, spread=0.15), 400, 2, 60, given=fixed)
    fit = pt.fit("contextual", corpus, engine, num_topics=3, threads=1)
    order = pt.match_topics(truth["topic_word"], fit.topic_word())
    assert np.mean(fit.transform(corpus)[:, order].argmax(1) == truth["embedding"][:, :3].argmax(1)) > 0.95
    assert np.sqrt(truth["topic_word"] * fit.topic_word()[order]).sum(1).min() > 0.85
    assert fit.parameters["shares"][order] == pytest.approx(fixed["shares"], abs=0.1)
    with pytest.warns(pt.InputWarning, match="only their words count"):
        assert np.isfinite(fit.transform(["w1 w2"])).all()
    with pytest.raises(pt.InputError, match="had 8 numbers, and these have 5"):
        fit.transform(corpus.with_data(embeddings=corpus.embeddings[:, :5]))


def test_a_document_with_no_known_word_gets_its_topics(fit):
    rows, own = fit.transform([*GERMAN, "", None]), fit.transform(THEMES).argmax(1)
    assert fit.prepare(GERMAN).empty.all() and rows[:3].argmax(1).tolist() == own.tolist() and len(set(own)) == 3
    assert rows[:3].max(1).min() > 0.6 > rows[3].max() and (rows[3] == rows[4]).all()
    np.testing.assert_allclose(fit.transform(GERMAN[1:2]), rows[1:2], atol=1e-6)


def test_diagnose_tells_embeddings_from_shuffled_ones(monkeypatch):
    monkeypatch.setattr(embedded, "_SECOND", Gibbs(8, draw_memory=0))
    fixed = {"centres": np.eye(3, 8), "shares": [1 / 3] * 3, "alpha": [0.02] * 3, "weight": 5.0, "eta": 0.1}
    corpus = pt.simulate(Contextual(3, spread=0.15), 300, 3, 200, given=fixed)[0]
    fit = pt.fit("contextual", corpus, Gibbs(8), num_topics=3, threads=1)
    for rows, verdict in ((corpus.embeddings, "add"), (corpus.embeddings[::-1], "fail")):
        embedded.check_reality(fit, fit.prepare(corpus.with_data(embeddings=rows)), 0, {}, into := Mock())
        assert into.method_calls[0][0] == verdict


def test_perplexity_embeds_only_the_observed_words(fit):
    read, test = fit.model.encoder.model.read, ["goal match coach league striker unheard"]
    read.clear()
    pt.perplexity(fit, test)
    assert not read
    pt.perplexity(fit, test, inference="own", held_out=0.5)
    assert len(read) == 1 and set(read[0].split()) < set(WORDS[0])


def test_a_saved_fit_holds_no_embedding_and_fetches_nothing_unasked(fit, hub, tmp_path):
    fit.save(path := tmp_path / "a.ppt")
    storage.pack(storage.read(path), arrays := {})
    for private in (fit.corpus.embeddings, fit.corpus.covariates):
        unit = private / np.linalg.norm(private, axis=1, keepdims=True)
        for rows in (each.reshape(-1, unit.shape[1]) for each in arrays.values() if each.shape[-1:] == unit.shape[1:]):
            assert (rows @ unit.T < 0.9999 * np.linalg.norm(rows, axis=1, keepdims=True)).all()
    assert not pickle.loads(pickle.dumps(fit.model.encoder))._seen
    loaded = pt.load(path)
    assert loaded.model.encoder == "Encoder" and loaded.top_words() == fit.top_words() and not hub
    for use in (loaded.transform, lambda texts: pt.fit(loaded.model, texts)):
        with pytest.raises(pt.InputError, match=r"not on this machine.*encoder='Encoder'"):
            use(TEXTS)
    assert hub == [{"trust_remote_code": False, "local_files_only": True}] * 2
    np.testing.assert_allclose(pt.load(path, encoder="Encoder").transform(TEXTS), fit.transform(TEXTS))
    with pytest.raises(pt.InputError, match="gives other embeddings"):
        pt.load(path, encoder=Encoder(seed=1)).transform(TEXTS)
    with pytest.raises(pt.InputError, match="is the folder"):
        embeddings.SentenceEncoder(str(tmp_path), asked=False)(TEXTS)


def test_embeddings_follow_their_documents_and_bad_ones_are_refused():
    rows = Encoder().encode(TEXTS)
    frame = pd.DataFrame({"text": TEXTS, "vector": [None, *map(str, rows[1:40]), *rows[40:]]})
    corpus = pt.Corpus.from_frame(frame, embeddings="vector")
    np.testing.assert_allclose(corpus[[50, 3, 0]].embeddings, rows[[50, 3, 0]] * [[1], [1], [0]], atol=1e-6)
    assert not corpus.columns
    for bad, message in ((rows[1:], "for each of 90"), (rows * np.inf, "not finite"), (TEXTS, "table of numbers")):
        with pytest.raises(pt.InputError, match=message):
            corpus.with_data(embeddings=bad)
    for bad, message in ((replace(corpus, embeddings=None), "name an encoder"), (corpus[:9], "20 or more")):
        with pytest.raises(pt.InputError, match=message):
            pt.fit("contextual", bad)


def test_the_command_suggests_it_and_takes_an_encoder_or_an_array(hub, tmp_path, capsys):
    (file := tmp_path / "a.txt").write_text("\n".join(TEXTS))
    np.save(array := tmp_path / "a.npy", Encoder().encode(TEXTS))

    def run(*arguments, code=0):
        assert main([*map(str, arguments), "--threads", "1"]) == code
        return capsys.readouterr()

    fitting = "fit", file, "--topics", 3, "--sweeps", 8, "--out", tmp_path / "out", "--overwrite"
    assert "--model contextual" in run(*fitting, "--embeddings", array, code=2).err
    assert f"--model contextual --encoder {embeddings.SUGGESTED}" in run(*fitting).err
    run(*fitting, "--model", "contextual", "--encoder", "some/name")
    reading = "transform", tmp_path / "out", file
    assert "--encoder" in run(*reading, code=2).err
    assert run(*reading, "--encoder", "some/name").out == run(*reading, "--embeddings", array).out


def test_short_texts_get_a_usable_number_of_topics():
    mush = pt.simulate(pt.models.LDA(30, 1.0, 0.5), 900, 4, 100)[0]
    assert pt.choose_num_topics(mush, threads=1).num_topics == 10


def test_a_real_encoder_reads_words_that_the_fit_never_saw():
    pytest.importorskip("sentence_transformers")
    texts = [" ".join(text.split()[:2]) for text in TEXTS]
    settings = {"model_settings": {"encoder": embeddings.SUGGESTED}, "engine_settings": {"sweeps": 16}}
    estimator = pt.TopicEstimator("contextual", 3, threads=1, **settings).fit(texts)
    assert normalized_mutual_info_score(THEME, estimator.transform(texts).argmax(1)) > 0.8
    new = ["soccer team wins the cup final", "parliament passes the bill", "investors fear falling earnings"]
    assert estimator.fit_.prepare(new).empty.all()
    assert estimator.transform(new).argmax(1).tolist() == estimator.transform(THEMES).argmax(1).tolist()
