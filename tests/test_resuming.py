"""A fit that is stopped again and again ends, bit for bit, as one that never was."""

from collections import Counter
from functools import partial

import numpy as np
import pytest

import ppl_topics as pt
from ppl_topics import catalog, models
from ppl_topics.inference import NUTS, SVI, AnchorWords, Dirichlets, Gibbs, Kernel, register
from tests import tiny, user_models

ITERATIVE = [name for name in tiny.NAMES if catalog.entry(name).engine is not AnchorWords]


def check_resuming(fit, path, every, least=2):
    stops = 0
    while True:
        try:
            with tiny.ctrl_c_at(every):
                resumed = fit(checkpoint=path)
            break
        except pt.Interrupted as stop:
            stops += 1
            partial_fit, resumed = stop.fit, stop.fit
            if not partial_fit.run.interrupted:  # the signal came with the last step
                break
            assert path.exists()
            proportions = partial_fit.transform(tiny.corpus()[:2])
            np.testing.assert_allclose([*proportions.sum(1), *partial_fit.topic_word().sum(1)], 1, 1e-5)
    assert stops >= least
    tiny.assert_same(resumed, fit())
    return resumed


@pytest.mark.parametrize("name", ITERATIVE)
def test_every_name(name, tmp_path):
    if catalog.entry(name).engine is Gibbs:
        engine, every = Gibbs(41, thin=2, chains=2, warmup=9), 5
    else:  # one warm start is enough: it is over before the first checkpoint
        engine, every = tiny.engine(name, 3, batch_size=10, start="warm" if name == "whai" else "random"), 4
    check_resuming(partial(pt.fit, tiny.model(name), tiny.corpus(name), engine, threads=1), tmp_path / "c", every)


TREE = [("root", "a"), ("root", "b"), ("a", "c")]
OTHERS = {
    "gibbs until level": (models.LDA(4, seed_words=[["w0"]]), Gibbs(), 20),
    "few draws": (models.LDA(4), Gibbs(60, thin=1, chains=2, draw_memory=0.004), 25),
    "long thinning": (models.LDA(4), Gibbs(30, thin=13), 2),
    "svi until level": (models.LDA(4), SVI(batch_size=15), 37),
    "svi of a user's model": (user_models.LogisticNormal(3), SVI(3, batch_size=10, draws=2, start="random"), 4),
    "nuts": (models.LDA(2), NUTS(6, warmup=22, chains=1, max_tree_depth=2), 10),
    "graph by svi": (models.GraphLDA([3, 2]), SVI(3, batch_size=10, start="random"), 4),
    "wide graph": (models.GraphLDA(paths=2, skip=True, levels="dirichlet"), Gibbs(24, thin=1, start="random"), 5),
    "frozen graph": (models.GraphLDA(taxonomy=TREE, frozen=True), Gibbs(12, thin=1), 5),
}


@pytest.mark.parametrize(("model", "engine", "every"), OTHERS.values(), ids=OTHERS)
def test_other_engines_and_settings(model, engine, every, tmp_path):
    check_resuming(partial(pt.fit, model, tiny.corpus(), engine, threads=1), tmp_path / "c", every)


def test_an_update_of_a_graph(tmp_path):
    first = pt.fit(models.GraphLDA([3, 2]), tiny.corpus(), Gibbs(4))
    check_resuming(partial(first.update, tiny.corpus(matrix=tiny.counts(9, 1)), Gibbs(20, thin=2)), tmp_path / "c", 3)


def test_threads_within_a_chain(tmp_path):
    corpus = tiny.corpus(matrix=100 * tiny.counts())
    check_resuming(partial(pt.fit, models.LDA(4), corpus, Gibbs(12, thin=1), threads=2), tmp_path / "c", 5)


class Mine(models.LDA):
    pass


@register(Mine)
class PlainKernel(Kernel):
    """No more than the contract asks, with views, a closure, a second generator and names that come later."""

    def __init__(self, model, corpus, chain):
        self.model, self.rng, self.other, self.counts = model, chain.rng, chain.rng.spawn(1)[0], corpus.counts
        self.words = [np.repeat(row.indices, row.data).tolist() for row in corpus.counts[:5]]
        self.topics = [self.rng.integers(2, size=len(words)).tolist() for words in self.words]
        table = np.zeros((2, 1 + len(corpus.vocabulary)), order="F")
        self.sizes, self.word_topic, self.documents = table[:, 0], table[:, 1:], np.zeros((len(corpus), 2))
        self.weights = lambda word: (table[:, 1 + word] + 0.1) / (table[:, 0] + 2.4)
        self.now = self.before = np.zeros(2)
        self.moves_made = Counter()
        for document, words in enumerate(self.words):
            for word, topic in zip(words, self.topics[document], strict=True):
                self.count(document, word, topic, 1)

    def count(self, document, word, topic, change):
        self.sizes[topic] += change
        self.word_topic[topic, word] += change
        self.documents[document, topic] += change

    def sweep(self):
        self.before, self.now = self.now, self.sizes.copy()
        self.noise = np.float32(self.other.random() + getattr(self, "noise", 0))
        for document, words in enumerate(self.words):
            for i, word in enumerate(words):
                self.count(document, word, old := self.topics[document][i], -1)
                weights = self.weights(word) * (self.documents[document] + 1)
                self.topics[document][i] = new = int(self.rng.random() * weights.sum() > weights[0])
                self.count(document, word, new, 1)
                self.moves_made[old, new] += 1

    def log_joint(self):
        return float(self.noise + self.before[0] + self.moves_made[0, 1])

    def draw(self, rng):
        topics = Dirichlets(self.word_topic.astype(int), 0.1)
        return {"topic_word": topics, "doc_topic": Dirichlets(self.documents.astype(int), 1), "alpha": np.ones(2)}


def test_a_users_kernel_needs_no_code_for_it(tmp_path):
    check_resuming(partial(pt.fit, Mine(2), tiny.corpus(), Gibbs(10, thin=1, start="random")), tmp_path / "c", 3)


def test_the_check_fails_if_part_of_the_state_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(pt.inference.svi.optimiser.Optimiser, "restore", lambda *_: None)
    with pytest.raises(AssertionError, match="not equal"):
        check_resuming(
            partial(pt.fit, user_models.PointTopics(2), tiny.corpus(), SVI(5, start="random")), tmp_path / "c", 2
        )


def test_a_kernel_whose_state_cannot_be_saved_is_refused_before_it_sweeps(tmp_path):
    class Odd(models.LDA):
        pass

    @register(Odd)
    class OddKernel(PlainKernel):
        def __init__(self, *args):
            super().__init__(*args)
            self.seen = {1, 2}

        def sweep(self):
            raise AssertionError

    with pytest.raises(pt.InputError, match=r"OddKernel\.seen holds a set"):
        pt.fit(Odd(2), tiny.corpus(), Gibbs(4, start="random"), checkpoint=tmp_path / "c")
