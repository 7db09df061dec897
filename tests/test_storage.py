import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.results import storage

FIXTURES = Path(__file__).parent / "fixtures"
SAVED = (FIXTURES / "lda-gibbs-1.ppt").read_bytes()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.ppt")), ids=lambda path: path.name)
def test_files_from_earlier_releases_open_whole(path):
    """These files are never regenerated. Beside each is what the release that wrote it computed from it."""
    fit, expected = pt.load(path), json.loads(path.with_suffix(".json").read_text())
    assert [fit.top_words(3, layer) for layer in range(fit.num_layers)] == expected["top_words"]
    documents = pd.DataFrame(expected["columns"]) if "columns" in expected else expected["texts"]
    np.testing.assert_allclose(fit.transform(documents), expected["transform"], atol=1e-4)


def test_a_file_from_an_earlier_release_keeps_its_names_and_draws():
    fit = pt.load(FIXTURES / "lda-draws-1.ppt")
    assert fit.topic_names() == ["kitten puppi cat", "Café"]
    assert fit.draws.at(1, 1)["doc_topic"].counts.sum(0).tolist() == [240, 240]


@pytest.mark.parametrize("engine", [pt.inference.Gibbs(8, chains=2), pt.inference.SVI(2)], ids=["gibbs", "svi"])
def test_everything_survives_a_round_trip(tmp_path, engine):
    corpus = pt.Corpus.from_texts(["Ünïcode Cats cats", "dogs Cats 42"] * 3, lowercase=False, stop_words=["dogs"])
    fit = pt.fit(pt.models.LDA(np.int64(2), alpha=np.array([0.1, 0.2])), corpus, engine, seed=3)
    fit.save(tmp_path / "a.ppt")
    loaded = pt.load(tmp_path / "a.ppt")
    for name in ("vocabulary", "preprocessor", "run", "parameters", "trace"):
        np.testing.assert_equal(getattr(loaded, name), getattr(fit, name))
    assert (loaded.model.num_topics, loaded.model.alpha, loaded.model.eta) == (2, [0.1, 0.2], None)
    np.testing.assert_array_equal(loaded.topic_word(), fit.topic_word())
    np.testing.assert_array_equal(loaded.transform(["Cats dogs"]), fit.transform(["Cats dogs"]))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).transform(corpus), fit.transform(corpus))
    assert os.listdir(tmp_path) == ["a.ppt"]


@given(st.integers(0, len(SAVED) - 1), st.integers(0, 255))
def test_a_cut_or_altered_file_is_refused(tmp_path_factory, place, change):
    path = tmp_path_factory.mktemp("damaged") / "a.ppt"
    altered = SAVED[:place] + bytes([SAVED[place] ^ change]) + SAVED[place + 1 :]
    path.write_bytes(altered if change % 2 else SAVED[:place])
    with pytest.raises(pt.InputError, match=r"damaged|newer"):
        pt.load(path)


def test_a_newer_file_is_refused(tmp_path):
    newer = storage.MODEL._replace(version=storage.MODEL.version + 1)
    storage.write(tmp_path / "a.ppt", storage.read(FIXTURES / "lda-gibbs-1.ppt"), newer)
    with pytest.raises(pt.InputError, match="newer"):
        pt.load(tmp_path / "a.ppt")


def test_a_pickle_is_not_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "a.ppt").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(pt.InputError, match="not a saved"):
        pt.load(tmp_path / "a.ppt")
    assert not (tmp_path / "ran").exists()


def test_parts_that_disagree_are_refused(tmp_path):
    content = storage.read(FIXTURES / "lda-gibbs-1.ppt")
    content["vocabulary"].append("extra")
    storage.write(tmp_path / "a.ppt", content)
    with pytest.raises(pt.InputError, match="damaged"):
        pt.load(tmp_path / "a.ppt")


def test_a_failed_save_leaves_the_old_file(tmp_path, planted_fit, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "a.ppt").write_bytes(SAVED)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*a\.ppt"):
        planted_fit.save(path)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (SAVED, ["a.ppt"])
