"""What a saved file holds of single documents, and what works again once they are given."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.inference import NUTS, SVI, AnchorWords, Gibbs
from ppl_topics.results import sealing, storage
from ppl_topics.results.posterior import Posterior
from tests import tiny

FIXTURES = Path(__file__).parent / "fixtures"
SIZE = 37  # documents; nothing else about these fits comes in that number
SAMPLED = ["lda", "slda", "labeled-lda", "pgbn", "hpam", "hlda", "graphlda"]
ENGINES = {"lda nuts": NUTS(2, warmup=2, chains=1, max_tree_depth=1), "graphlda svi": SVI(1), "lda svi": SVI(1)}


def documents(name="lda"):
    return tiny.corpus(name.split()[0], tiny.counts(SIZE))


@cache
def fitted(case):
    name = case.split()[0]
    model = pt.models.LabeledLDA() if name == "labeled-lda" else tiny.model(name)
    return pt.fit(model, documents(name), ENGINES.get(case) or tiny.engine(name, 4), threads=1)


def saved(fit, folder, **options):
    fit.save(folder / "a.ppt", **options)
    return pt.load(folder / "a.ppt")


def leaves(value, place=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*place, key))
    else:
        yield place, value


def per_document(content):
    """The arrays that have an entry for each document, token or nonzero count, or hold the shape of one that has."""
    corpus = documents()
    sizes = {SIZE, SIZE + 1, corpus.num_tokens, corpus.counts.nnz}
    return [
        place
        for place, value in leaves(content)
        if isinstance(value, np.ndarray)
        and ("shapes" in place or "shape" in place) * (value == SIZE).any() + bool(sizes & set(value.shape[:1]))
        and place[:2] != ("draws", "documents")  # the numbers of the rows that have draws
        and not {"gaps", "counts"} & set(place[3:4] if place[0] == "draws" else place[4:5])  # of topics, by chance
        and not (place[-1] == "path" and (np.lexsort(value.T) == np.arange(SIZE)).all())
    ]


@pytest.mark.parametrize("case", [*SAMPLED, *ENGINES, "supanchor", "prodlda"])
def test_by_default_a_file_has_nothing_for_single_documents(case, tmp_path):
    for draws in (True, False):
        fitted(case).save(tmp_path / "a.ppt", draws=draws)
        assert not per_document(storage.read(tmp_path / "a.ppt"))
    fitted(case).save(tmp_path / "a.ppt", keep_documents=True)
    assert bool(per_document(storage.read(tmp_path / "a.ppt"))) == (case not in ("lda svi", "supanchor", "prodlda"))


@pytest.mark.parametrize("case", [*SAMPLED, "lda nuts"])
def test_its_documents_give_a_loaded_fit_all_its_draws_back(case, tmp_path):
    fit, loaded = fitted(case), saved(fitted(case), tmp_path)
    np.testing.assert_equal(Posterior(loaded, documents()).at(0, 0), Posterior(fit).at(0, 0))
    tiny.assert_same(loaded.with_corpus(documents()), fit)
    tiny.assert_same(saved(loaded, tmp_path).with_corpus(documents()), fit)
    assert not set(Posterior(loaded).at(0, 0)) & set(fit.draws.local)
    counts = tiny.counts(SIZE)
    counts[20, counts[20].argmax()] += 1
    for other in (tiny.corpus(matrix=counts), documents()[::-1], documents()[1:]):
        assert not Posterior(loaded, other).has_documents
        with pytest.raises(pt.InputError, match="not the documents"):
            loaded.with_corpus(other)


@given(st.binary(max_size=300), st.integers(0, 5))
def test_only_the_same_counts_open_a_seal(data, place):
    counts, content = np.arange(6), {"bytes": np.frombuffer(b"plain to see" + data, np.uint8)}
    key, other = (sealing.key_of(sparse.csr_matrix(c.reshape(2, 3))) for c in (counts, counts + (counts == place)))
    closed = sealing.seal(content, key)
    assert b"plain to see" not in closed.tobytes() and key not in closed.tobytes()
    np.testing.assert_equal(sealing.unseal(closed, key), content)
    assert sealing.unseal(closed, other) is None


@pytest.mark.parametrize("name", ["graphlda", "hlda"])
def test_a_loaded_graph_keeps_its_counts_and_tells_whose_path_is_whose_only_with_the_documents(name, tmp_path):
    fit, loaded = fitted(name), saved(fitted(name), tmp_path, draws=False)
    assert list(loaded.graph().edges(data=True)) == list(fit.graph().edges(data=True))
    assert dict(loaded.graph().nodes) == dict(fit.graph().nodes)
    lone = [node for node, data in fit.graph().nodes(data=True) if data["count"] == 1 and data["words"]]
    assert loaded.inferencer.lone_topics() == lone
    with pytest.raises(pt.InputError, match="with_corpus"):
        loaded.paths()
    assert loaded.with_corpus(documents()).paths() == fit.paths()
    with pytest.raises(pt.InputError, match="not the documents"):
        loaded.with_corpus(documents()[::-1])


def test_updates_of_saved_fits_equal_those_in_memory(tmp_path):
    """`rare` is too rare for the first vocabulary, and the first update adds it."""
    texts = ["cat dog pup", "cat dog rare", "rice bean pup", "rice bean"]
    parts = [pt.Corpus.from_texts(texts, min_df=2), *map(pt.Corpus.from_texts, (["rare fish"] * 2, ["fish gill"] * 2))]
    fit = pt.fit("graphlda", parts[0], Gibbs(4), num_topics=2, threads=1).named({0: "All"})
    assert "rare" not in fit.vocabulary
    for done, new in enumerate(parts[1:], 1):
        loaded, whole = saved(fit, tmp_path), saved(fit, tmp_path, keep_documents=True)
        with pytest.raises(pt.InputError, match="corpus=old"):
            loaded.update(new)
        fit = fit.update(new, Gibbs(4), threads=1)
        tiny.assert_same(loaded.update(new, Gibbs(4), corpus=parts[:done], threads=1), fit)
        tiny.assert_same(whole.update(new, Gibbs(4), threads=1), fit)
    assert "rare" in fit.vocabulary and fit.topic_names()[0] == "All"
    assert saved(fit, tmp_path).with_corpus([*texts, *parts[1].texts, *parts[2].texts]).paths() == fit.paths()


def test_old_files_update_and_are_saved_again_without_their_documents(tmp_path):
    old = pt.load(FIXTURES / "graphlda-1.ppt")
    counts, new = old.training_counts(), [old.vocabulary[:4]]
    assert old.update(new, Gibbs(2)).paths()[:-1] == old.paths()
    again = saved(old, tmp_path)
    assert again.training_counts() is None
    assert again.update(new, Gibbs(2), corpus=pt.Corpus.from_counts(counts, old.vocabulary)).paths()[:-1] == old.paths()
    assert "doc_topic" not in saved(pt.load(FIXTURES / "lda-draws-1.ppt"), tmp_path).draws.at(0, 0)


def test_the_seals_of_format_2_open():
    """The file is never regenerated: a change to the key would lock users out of theirs."""
    fit = pt.load(FIXTURES / "graphlda-2.ppt").with_corpus(documents())
    assert fit.draws.has_documents and fit.update([tiny.WORDS[:3]], Gibbs(2)).paths()[:SIZE] == fit.paths()


def test_a_named_anchor_does_not_spell_out_its_document(tmp_path):
    counts = np.column_stack([tiny.counts(SIZE), np.arange(SIZE) == 5])
    corpus = pt.Corpus.from_counts(counts, [*tiny.WORDS, "rare"])
    fit = pt.fit("anchor", corpus, AnchorWords(anchors=["rare", ["w1", "w2"]]), num_topics=4, threads=1)
    loaded = saved(fit, tmp_path)
    own, vectors = fit.inferencer.space.own, fit.inferencer.space.spectrum.vectors
    np.testing.assert_allclose(20 * (own.inside @ vectors.T + own.outside)[0, :-1], counts[5, :-1], atol=1e-3)
    assert loaded.inferencer.space.own.outside.shape == (2, 2)
    for given_corpus, edit in ((None, {"remove": ["rare"]}), (corpus, {"add": [["w7", "w8"]]})):
        expected = pt.edit_anchors(fit, **edit).topic_word()
        np.testing.assert_allclose(pt.edit_anchors(loaded, given_corpus, **edit).topic_word(), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["graphlda", "lda", "anchor"])
def test_a_pickled_estimator_holds_no_more_than_a_file(name):
    estimator = pt.TopicEstimator()
    estimator.fit_ = fitted(name)
    data = pickle.dumps(estimator)
    fit = pickle.loads(data).fit_
    assert documents().counts.data.tobytes() not in data
    assert documents().counts.data.tobytes() in pickle.dumps(fitted(name))
    assert not (fit.draws and fit.draws.has_documents)


def test_the_commands_take_the_old_documents_or_keep_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("old.txt").write_text("cat dog pup\nrice bean soup\n" * 4)
    Path("new.txt").write_text("fish gill fin\n" * 3)
    fit, update = "fit old.txt --model graphlda --topics 2 --sweeps 4 --quiet", "new.txt --sweeps 4 --quiet"
    assert main(f"{fit} --out plain".split()) == main(f"{fit} --out kept --keep-documents".split()) == 0
    Path("one.txt").write_text("cat dog pup")
    assert main(f"{fit.replace('old', 'one')} --out one".split()) == 0
    assert "one document has to itself" in capsys.readouterr().err
    assert main(f"update plain {update} --out a".split()) == 2
    assert "--trained-on" in capsys.readouterr().err
    assert main(["name", "kept", "0=All"]) == main(f"update kept {update} --out b".split()) == 0
    assert main(f"update plain {update} --trained-on old.txt --out a".split()) == 0
    assert Path("a/paths.csv").read_text() == Path("b/paths.csv").read_text()
    assert main(f"update b {update} --trained-on old.txt --trained-on new.txt --out c".split()) == 0
