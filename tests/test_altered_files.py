"""Saved fits and checkpoints that were cut, changed by chance, or changed and given a new checksum."""

import os
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.inference import NUTS, SVI, Gibbs, Hybrid
from ppl_topics.inference.runtime.checkpoint import FORMAT
from ppl_topics.results import storage
from tests import altering, tiny

FIXTURES = Path(__file__).parent / "fixtures"
GIBBS = Gibbs(8, thin=1, warmup=1, start="random")
#: The calls that wrote the checkpoints among the fixtures, which are never regenerated.
KEPT = {
    "gibbs": (pt.models.LDA(4), GIBBS),
    "graph": (pt.models.GraphLDA([3, 2]), GIBBS),
    "svi": (pt.models.LDA(4), SVI(2, batch_size=4, start="random")),
    "hybrid": (pt.models.PGBN([3, 2], hidden_dim=4), Hybrid(2, batch_size=4, start="random")),
    "nuts": (pt.models.LDA(2), NUTS(4, warmup=2, chains=1, max_tree_depth=1)),
}
each_case = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def quick_writes(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def small(name="lda"):
    return tiny.corpus(name, tiny.counts(12))


def changed(data, content, *within):
    path = data.draw(st.sampled_from([path for path in altering.places(content) if path[0] in within]))
    variants = altering.variants(altering.part(content, path))
    return altering.altered(content, path, variants[data.draw(st.integers(0, len(variants) - 1))])


def check_usable(fit, documents):
    rows = fit.transform(documents, threads=1)
    assert (rows >= 0).all() and rows.sum(1) == pytest.approx(1)
    assert len(fit.topic_names()) == rows.shape[1]
    if hasattr(fit.model, "coding"):
        assert len(fit.predict(documents, threads=1)) == len(documents)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.ppt")), ids=lambda path: path.stem)
@each_case
@given(data=st.data())
def test_a_fit_with_a_changed_part_is_refused_or_usable(path, data, tmp_path):
    content = storage.read(path)
    storage.write(tmp_path / "a.ppt", changed(data, content, "inferencer", "model", "vocabulary", "parameters"))
    with suppress(pt.InputError), warnings.catch_warnings(action="ignore"):
        fit = pt.load(tmp_path / "a.ppt")
        if fit.inferencer.kind == "guide":  # torch checks its indices, and any finite weights are a network
            assert fit.transform([fit.vocabulary[:5]]).shape == (1, len(fit.topic_word()))
        else:
            check_usable(fit, [fit.vocabulary[:5]])


@cache
def checkpoint_of(name, folder):
    with tiny.ctrl_c_at(4), pytest.raises(pt.Interrupted):
        pt.fit(tiny.model(name), small(name), GIBBS, threads=1, checkpoint=folder / name)
    return storage.read(folder / name, FORMAT)


@pytest.mark.parametrize("name", ["lda", "slda", "pgbn", "graphlda", "hlda", "hpam"])
@each_case
@given(data=st.data())
def test_a_checkpoint_with_a_changed_part_is_refused_or_gives_a_fit(name, data, tmp_path):
    storage.write(tmp_path / "c", changed(data, checkpoint_of(name, tmp_path), "state", "threads", "seconds"), FORMAT)
    with suppress(pt.InputError), warnings.catch_warnings(action="ignore"):
        fit = pt.fit(tiny.model(name), small(name), GIBBS, checkpoint=tmp_path / "c")
        assert np.isfinite(fit.transform(small()[:1])).all()


def test_a_topic_that_does_not_exist_never_reaches_the_sampler(tmp_path):
    content, place = checkpoint_of("lda", tmp_path), ("state", "chains", 0, "kernel", "topics")
    storage.write(tmp_path / "c", altering.altered(content, place, altering.part(content, place) + 60_000), FORMAT)
    with pytest.raises(pt.InputError, match="damaged"):
        pt.fit(tiny.model("lda"), small(), GIBBS, checkpoint=tmp_path / "c")


@each_case
@given(place=st.floats(0, 1, exclude_max=True), change=st.integers(0, 255))
def test_a_cut_or_altered_checkpoint_is_refused_and_kept(place, change, tmp_path):
    whole = (FIXTURES / "gibbs-1.ppk").read_bytes()
    place = int(place * len(whole))
    damaged = whole[:place] + (bytes([whole[place] ^ change]) + whole[place + 1 :] if change % 2 else b"")
    (tmp_path / "c").write_bytes(damaged)
    with pytest.raises(pt.InputError, match=r"damaged|newer"):
        pt.fit(pt.models.LDA(4), small(), GIBBS, checkpoint=tmp_path / "c")
    assert (tmp_path / "c").read_bytes() == damaged


@pytest.mark.parametrize("name", KEPT)
def test_checkpoints_from_earlier_releases_go_on(name, tmp_path):
    (model, engine), path = KEPT[name], tmp_path / "c"
    path.write_bytes((FIXTURES / f"{name}-1.ppk").read_bytes())
    state = storage.read(path, FORMAT)["state"]
    fit = pt.fit(model, small(), engine, checkpoint=path)
    earlier = state["records"][:, 2] if "records" in state else state["chains"][0]["trace"]["seconds"]
    assert 0 < len(earlier) < fit.trace["seconds"].shape[1]
    np.testing.assert_array_equal(fit.trace["seconds"][0, : len(earlier)], earlier)
    check_usable(fit, small()[:2])
