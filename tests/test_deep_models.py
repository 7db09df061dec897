"""The neural and deep models: their programs against exact results, and their fits against planted structure."""

import itertools
import subprocess
import sys
from unittest import mock

import numpy as np
import pyro
import pytest
import torch
from scipy import special, stats
from torch.utils._python_dispatch import TorchDispatchMode

import ppl_topics as pt
from ppl_topics import catalog, models
from ppl_topics.cli import main
from ppl_topics.corpus.batch import Batches, SparseCounts
from ppl_topics.inference import SVI, Gibbs, Hybrid
from ppl_topics.inference.kernels.pruning import pruned, removal_costs
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.starts.clusters import WarmStart
from ppl_topics.inference.svi.optimiser import Rates
from ppl_topics.inference.svi.start import layered_topics
from ppl_topics.inference.svi.step_schedule import StepSchedule
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models import Batch, Shape
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts.responsibilities import Responsibilities
from tests import tiny
from tests.oracles import Z_LIMIT, batch_means, geweke_z, topic_error

FLAT = ["prodlda", "nvitm", "etm", "hyperetm"]
LAYERED = ["pgbn", "whai", "sawetm", "gaussian-sawetm", "hyperminer", "topicnet", "hyperminer-kg"]
GUIDED = LAYERED[-2:]
WORDS = [f"w{i}" for i in range(60)]
TREE = [(f"family{k // 2}", f"topic{k}") for k in range(6)] + [(f"topic{i // 10}", WORDS[i]) for i in range(60)]


@pytest.fixture(scope="module")
def families():
    """Six topics of ten words each, in three families of two. A document draws on one family."""
    rng = np.random.default_rng(0)
    topics = np.kron(np.eye(6), np.full(10, 0.1))
    weights = np.eye(3)[rng.integers(3, size=400)].repeat(2, axis=1) * np.tile(rng.dirichlet([0.5, 0.5], 400), 3)
    return pt.Corpus.from_counts([rng.multinomial(40, p) for p in weights @ topics], WORDS), topics, weights


def settings_for(name):
    sizes = {"taxonomy": TREE} if name in GUIDED else {"num_topics": 6 if name in FLAT else [6, 3]}
    return sizes if name == "pgbn" else sizes | {"hidden_dim": 16}


def engine_for(name, epochs, **options):
    return Gibbs(60) if name == "pgbn" else (Hybrid if name == "whai" else SVI)(epochs, **options)


@pytest.mark.parametrize("name", [*FLAT, *LAYERED, "pgbn by SVI"])
def test_planted_structure_is_recovered_and_survives_saving(name, families, tmp_path):
    (corpus, topics, weights), model = families, name.split()[0]
    fit = pt.fit(model, corpus, engine_for(name, 40), threads=1, **settings_for(model))
    assert topic_error(topics, fit.topic_word()) < 0.2
    order, proportions = pt.results.match_topics(topics, fit.topic_word()), fit.transform(corpus)
    assert np.corrcoef(proportions[:, order].ravel(), weights.ravel())[0, 1] > 0.9
    assert pt.perplexity(fit, corpus, inference="own") < 35, "the unigram model's is 60"
    np.testing.assert_allclose(fit.transform(corpus[5:9]), proportions[5:9], atol=1e-5)
    if model in LAYERED:
        graph = fit.graph()
        parents = [max(graph.pred[0, k], key=lambda parent: graph.edges[parent, (0, k)]["weight"]) for k in order]
        assert parents[::2] == parents[1::2]
        assert len(set(parents)) == 3
        assert fit.transform(corpus, layer=1).shape == (400, 3)
    if model in GUIDED:
        assert order.tolist() == list(range(6))
        assert fit.topic_names(1) == ["family0", "family1", "family2"]

    fit.save(tmp_path / "a.ppt")
    loaded = pt.load(tmp_path / "a.ppt")
    np.testing.assert_array_equal(loaded.transform(corpus), proportions)
    assert loaded.topic_names(fit.num_layers - 1) == fit.topic_names(fit.num_layers - 1)
    odd = pt.Corpus.from_counts([[0, 0], [1, 0], [10**4, 1]], WORDS[:2])
    np.testing.assert_allclose(loaded.transform(odd, refine=3 * fit.inferencer.has_guide).sum(1), 1)


def test_training_alone_finds_topics_for_an_encoder(families):
    corpus, _, _ = families
    fit = pt.fit(
        "sawetm",
        corpus,
        SVI(100, start="random", learning_rate=0.02),
        num_topics=[6, 3],
        hidden_dim=16,
        amortised=True,
        threads=1,
    )
    assert pt.perplexity(fit, corpus) < 25


def bound_draws(variational, corpus, draws=300):
    """The bound per document, with the guide drawn for many copies of one document at once."""
    batch = Batch.of(corpus[[0] * 20])
    with torch.no_grad():
        return np.array([sum(variational.terms(variational.run(batch)).values()).item() / 20 for _ in range(draws)])


def trained_on_one_document(model, counts):
    corpus = pt.Corpus.from_counts([counts] * 20, WORDS[: len(counts)])
    fit = pt.fit(model, corpus, SVI(150, start="random", learning_rate=0.03), threads=1)
    with isolated(0):
        mean, error = batch_means(bound_draws(fit.inferencer.variational, corpus))
    return fit, mean, error


@pytest.mark.parametrize("kind", [models.ProdLDA, models.NVITM])
def test_quadrature_gives_the_evidence_above_the_bound(kind):
    counts = [3, 0, 2]
    fit, bound, error = trained_on_one_document(kind(2, hidden_dim=4), counts)
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    first = special.expit(nodes * np.sqrt(2 * 0.5))  # z₁ − z₂, with σ₀² = ½
    theta, topics = np.stack([first, 1 - first], 1), fit.topic_word()
    probs = theta @ topics if kind is models.NVITM else special.softmax(theta @ np.log(topics), axis=1)
    evidence = np.log(weights @ stats.multinomial.pmf(counts, 5, probs / probs.sum(1, keepdims=True)) / weights.sum())
    assert evidence - 0.1 < bound < evidence + Z_LIMIT * error


def test_one_topic_sawetm_is_bounded_by_its_closed_form_evidence():
    counts = [3, 0, 2]
    fit, bound, error = trained_on_one_document(models.SawETM([1], top_shape=1.0, hidden_dim=4, amortised=True), counts)
    evidence = -6 * np.log(2) + stats.multinomial.logpmf(counts, 5, fit.topic_word()[0])
    assert evidence - 0.1 < bound < evidence + Z_LIMIT * error


def test_analytic_and_sampled_bounds_agree(families):
    with isolated(0):
        variational = Variational(
            models.SawETM([3, 2], top_shape=3.0, hidden_dim=4, amortised=True), Shape(WORDS), None
        )
        analytic = bound_draws(variational, families[0])
        variational._analytic = dict.fromkeys(variational._analytic, False)
        sampled = bound_draws(variational, families[0])
    assert geweke_z(analytic, sampled) < Z_LIMIT < geweke_z(analytic, sampled + 2)


@pytest.mark.parametrize("size", [4, 70], ids=["one block", "three blocks"])
def test_prodlda_is_the_normalised_product_with_its_gradients(size, monkeypatch):
    monkeypatch.setattr("ppl_topics.models.parts.softmax._BLOCK", 1)
    with isolated(0):
        counts = torch.poisson(torch.ones(size, 7)).double()
        inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((size, 3), (3, 7), (7,))]
    theta, (logits, bias) = inputs[0].softmax(1), inputs[1:]
    product = ((logits + bias).softmax(1) ** theta[:, :, None]).prod(1)
    exact = torch.distributions.Multinomial(1, product, validate_args=False).log_prob(counts)
    ours = models.SoftmaxMultinomial(theta, logits, bias).log_prob(counts)
    torch.testing.assert_close(ours, exact)
    torch.testing.assert_close(
        *(torch.autograd.grad(value.sum(), inputs, retain_graph=True) for value in (ours, exact))
    )


def test_a_fit_computes_its_matrices_and_its_penalty_once_and_hands_out_copies():
    fit = pt.fit(tiny.model("topicnet"), tiny.corpus(), SVI(1, start="random"))
    first = pt.diagnose(fit, brief=True).tables["Objective by term"]
    with mock.patch.object(models.Gaussian, "moments", side_effect=AssertionError):
        fit.inferencer.sample(None, 0)["topic_word"][:] = 0
        assert pt.diagnose(fit, brief=True).tables["Objective by term"].equals(first)
        np.testing.assert_allclose(fit.inferencer.sample(None, 0)["topic_word"], fit.topic_word(), 1e-5)


class RandomWeights(models.NVITM):
    def build(self, shape):
        super().build(shape)
        del self.weights

    def model(self, batch):
        self.weights = pyro.sample("weights", pyro.distributions.Normal(torch.zeros(24, 3), 1).to_event(2))
        super().model(batch)

    def guide(self, batch):
        pass


def test_topics_that_depend_on_a_draw_are_computed_for_each_one():
    fit = pt.fit(RandomWeights(3), tiny.corpus(), SVI(1, start="random"))
    assert not np.array_equal(*(fit.inferencer.sample(None, seed)["topic_word"] for seed in range(2)))


def test_etm_with_identity_words_is_nvitm():
    with isolated(0):
        etm, nvitm = models.ETM(3, embedding_dim=5).built(Shape(WORDS[:5])), models.NVITM(3).built(Shape(WORDS[:5]))
        etm.embeddings.layers[0].data, etm.embeddings.layers[1].data = torch.eye(5), nvitm.weights.data.T.clone()
        weights = torch.rand(3, 5)
    torch.testing.assert_close(etm.topics(), nvitm.topics())
    torch.testing.assert_close(nvitm.topics(), nvitm.weights.T.softmax(1))
    ours, exact = (
        (topics * weights).sum() for topics in (nvitm.topics(), (nvitm.weights.T + nvitm.word_bias).softmax(1))
    )
    torch.testing.assert_close(*(torch.autograd.grad(v, [nvitm.weights, nvitm.word_bias]) for v in (ours, exact)))


def test_compiled_and_tensor_sharing_agree():
    with isolated(0):
        counts, topics, guess = torch.poisson(torch.rand(6, 50)), torch.rand(35, 50), torch.rand(6, 35)
    counts[2] = 0
    compiled, plain = (
        Responsibilities(SparseCounts.from_dense(counts.to(t)), topics.to(t)) for t in (torch.float32, torch.float64)
    )
    torch.testing.assert_close(compiled.once(guess), plain.once(guess.double()).float())
    torch.testing.assert_close(
        compiled.leaving_one_out(guess, 0.1, 4), plain.leaving_one_out(guess.double(), 0.1, 4).float()
    )


@pytest.mark.parametrize(
    ("geometry", "penalty"),
    list(itertools.product(["euclidean", "gaussian", "poincare", "lorentz"], ["margin", "contrastive"])),
)
def test_any_geometry_trains_with_any_penalty(families, geometry, penalty):
    size = 2 if penalty == "margin" else 7
    model = models.SawETM(geometry=geometry, penalty=penalty, taxonomy=TREE, embedding_dim=size, hidden_dim=4)
    bound = pt.fit(model, families[0], SVI(10, start="random", learning_rate=0.03), threads=1).trace["objective"][0]
    assert bound[-1] > bound[0]


def test_the_penalty_alone_decides_which_topic_is_which_concept(families):
    """From a random start, so that nothing else knows the tree."""

    def own_share(penalty):
        model = models.HyperMinerKG(taxonomy=TREE, penalty=penalty, embedding_dim=10, hidden_dim=4)
        fit = pt.fit(model, families[0], SVI(60, start="random", learning_rate=0.03), threads=1)
        return (fit.topic_word() * (families[1] > 0)).sum(1).mean()

    assert own_share("contrastive") > 0.7 > 0.45 > own_share("none")


def test_refinement_improves_a_poor_encoder(families):
    fit = pt.fit("etm", families[0], SVI(1), num_topics=6, threads=1)
    fit.inferencer.variational.model.head.gain.data.zero_()  # deaf to how the topics share the tokens out
    poor, refined = (pt.perplexity(each, families[0], inference="own") for each in (fit, fit.refined(30)))
    assert refined < 0.8 * poor


def test_removal_costs_are_the_likelihood_lost_without_a_topic():
    corpus, rng = pt.simulate(models.LDA(4, 0.5, 0.5), 300, 60, 30)[0], np.random.default_rng(0)
    sampler = pruned(corpus, 4, Chain(rng, start=WarmStart(corpus, rng)))
    theta, topics = sampler.doc_topic[:, :4] + sampler.alpha, sampler.word_topic[:, :4].T + sampler.eta

    def likelihood(kept):
        probs = theta[:, kept] / theta[:, kept].sum(1)[:, None] @ (topics / topics.sum(1)[:, None])[kept]
        return corpus.counts.multiply(np.log(probs)).sum()

    exact = [likelihood(np.arange(4)) - likelihood(np.arange(4) != topic) for topic in range(4)]
    np.testing.assert_allclose(removal_costs(sampler), exact, rtol=0.15)


def test_pruning_keeps_small_topics_and_no_copy_of_a_large_one():
    rng, sizes = np.random.default_rng(0), np.geomspace(1, 12, 10)
    topics = rng.dirichlet(np.full(300, 0.03), 10)
    counts = rng.multinomial(60, topics[rng.choice(10, 600, p=sizes / sizes.sum())])
    corpus = pt.Corpus.from_counts(counts, map(str, range(300)))
    found = pruned(corpus, 10, Chain(rng, start=WarmStart(corpus, rng))).word_topic[:, :10].T
    assert (np.sqrt(topics) @ np.sqrt(found / found.sum(1, keepdims=True)).T).max(1).min() > 0.9


@pytest.mark.parametrize("width", [9, 12])
def test_the_start_splits_a_huge_topic_only_if_another_is_spare(width):
    """One topic has 70% of the tokens, and each document has one of eight small ones."""
    rng, topics = np.random.default_rng(0), np.kron(np.eye(9), np.full(6, 1 / 6))
    huge = rng.beta(1.05, 0.45, (240, 1))
    counts = rng.multinomial(40, huge * topics[0] + (1 - huge) * topics[1 + np.arange(240) % 8])
    found = layered_topics(WarmStart(pt.Corpus.from_counts(counts, WORDS[:54]), rng), [width, 2], rng, 1)[0]
    shares = found @ (topics > 0).T / found.sum()
    assert set(shares.argmax(1)) == set(range(9))
    assert (shares.max() > 0.6) == (width == 9)


def test_pretrained_vectors_are_matched_by_word_and_can_be_frozen(families, tmp_path):
    corpus, topics, _ = families
    lines = [" ".join([word, *map(str, 10 * vector)]) for word, vector in zip(WORDS, topics.T, strict=True)]
    (tmp_path / "vectors.txt").write_text("\n".join(["60 6", "absent 1 2 3 4 5 6", *lines[:0:-1]]))
    model = models.ETM(6, word_embeddings=tmp_path / "vectors.txt", freeze_embeddings=True)
    pt.fit(model, corpus, SVI(5), threads=1).save(tmp_path / "a.ppt")
    (tmp_path / "vectors.txt").unlink()
    fit = pt.load(tmp_path / "a.ppt")
    np.testing.assert_allclose(fit.inferencer.variational.model.embeddings.layers[0][1:], 30 * topics.T[1:], rtol=1e-5)
    assert topic_error(topics, fit.topic_word()) < 0.2
    with pytest.raises(pt.InputError, match="share no word"):
        pt.fit(models.ETM(2, word_embeddings={"absent": [1, 2]}), corpus)


@pytest.mark.parametrize("name", ["etm", "pgbn", "whai", "gaussian-sawetm", "hyperminer"])
@pytest.mark.parametrize("counts", [[[1]], [[0, 0, 0], [10**5, 1, 0], [0, 2, 1]]], ids=["one token", "empty and huge"])
def test_odd_corpora_give_normalised_rows(name, counts):
    corpus = pt.Corpus.from_counts(counts, WORDS[: len(counts[0])])
    fit = pt.fit(name, corpus, engine_for(name, 3), threads=1, **settings_for(name))
    for rows in (fit.topic_word(), fit.transform(corpus), fit.transform(["unknown"], fit.num_layers - 1)):
        np.testing.assert_allclose(rows.sum(1), 1)


@pytest.mark.parametrize("name", ["pgbn", "whai", "gaussian-sawetm"])
def test_a_seed_fixes_the_result_on_several_threads(name):
    corpus = pt.simulate(models.LDA(4), 1100, 10, 600)[0]
    first, second = (pt.fit(name, corpus, engine_for(name, 1), threads=2, **settings_for(name)) for _ in "12")
    np.testing.assert_array_equal(first.topic_word(1), second.topic_word(1))


def test_deep_programs_simulate():
    corpus, truth = pt.simulate(models.HyperMiner([4, 2], top_shape=10.0, rate=1.0), 2000, vocab_size=9)
    assert corpus.lengths.mean() == pytest.approx(20 + 2 * special.expit(2), rel=0.05), (
        "Σr, and the background's weight"
    )
    assert truth["doc_topic_1"].shape == (2000, 2)


def test_an_upper_layer_follows_the_layer_below_and_not_a_wrong_guess():
    sites = {
        "topic_word": torch.eye(4),
        "factor_1": torch.tensor([[0.49, 0.49, 0.01, 0.01], [0.01, 0.01, 0.49, 0.49]]),
        "doc_topic": torch.tensor([[10.0, 10.0, 0.5, 0.5]]),
        "doc_topic_1": torch.tensor([[0.1, 2.0]]),
    }
    first, second = [*pt.models.SawETM([4, 2], amortised=True).document_weights(sites)][1][0]
    assert first > 3 * second


def test_the_command_line_prints_named_layers(families, tmp_path, capsys):
    rng, animals, tools = np.random.default_rng(0), ["dog", "cat", "horse"], ["hammer", "wrench", "pliers"]
    (tmp_path / "in.txt").write_text("\n".join(" ".join(rng.choice(words, 9)) for words in [animals, tools] * 20))
    options = ["--model", "topicnet", "--topics", "2,2,2,2,2", "--epochs", "2", "--out", str(tmp_path / "out")]
    options += ["--set", "knowledge=paper"]
    assert main(["fit", str(tmp_path / "in.txt"), *options]) == 0
    assert "Layer 4" in (printed := capsys.readouterr().out)
    assert "organism.n.01" in printed
    assert "living_thing.n.01" in (tmp_path / "out" / "topics.csv").read_text()


class Watcher(TorchDispatchMode):
    largest = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.largest = max(
            self.largest, result.numel() if isinstance(result, torch.Tensor) and not result.is_sparse_csr else 0
        )
        return result


def stepper(name, corpus, device, **settings):
    model = catalog.create(name, **settings_for(name) | settings) if name != "lda" else models.LDA(3)
    variational = Variational(model, Shape.of(corpus), None).to(device)
    optimiser = engine_for(f"{name} by SVI" if name == "pgbn" else name, 1).optimiser(variational, torch.device(device))
    batches = Batches(corpus.counts, device=device).shuffled(20, np.random.default_rng(0))
    return optimiser, lambda: optimiser.step(next(batches), Rates(0.01, 0.01, 0.1))


@pytest.mark.parametrize("name", ["lda", *FLAT, *LAYERED])
def test_a_step_never_reads_a_value_on_the_host(name, families, monkeypatch):
    """A meta tensor has no values, so reading one, or a shape that depends on one, raises; so does mixing devices."""
    monkeypatch.setattr(torch.distributions.Dirichlet, "rsample", lambda q, shape=(): q.mean)  # has no meta kernel
    with isolated(0):
        _, step = stepper(name, families[0], "meta")
        monkeypatch.setattr("ppl_topics.compute.adam.Adam.step", lambda *_: None)  # nor has fused Adam
        assert step().is_meta


@pytest.mark.parametrize("name", ["gaussian-sawetm", "hyperminer", "topicnet", "hyperminer-kg"])
def test_no_tensor_has_words_by_topics_by_dimensions(name, families):
    with isolated(0):
        step = stepper(name, families[0], "cpu", embedding_dim=50)[1]
        with Watcher() as watcher:
            step()
    assert 0 < watcher.largest < 60 * 6 * 50 / 2


@pytest.mark.parametrize("name", [*FLAT, *LAYERED[1:], "pgbn by SVI"])
def test_cuda_trains_without_waiting_and_loads_without_a_gpu(name, cuda, families, tmp_path, monkeypatch):
    (corpus, topics, _), model = families, name.split()[0]
    with isolated(0, device="cuda"):
        step = stepper(model, corpus, "cuda:0")[1]
        step()
        torch.cuda.set_sync_debug_mode("error")
        try:
            step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    fit = pt.fit(model, corpus, engine_for(name, 40, device="cuda"), **settings_for(model))
    assert topic_error(topics, fit.topic_word()) < 0.2
    fit.save(tmp_path / "a.ppt")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = "import sys, ppl_topics; ppl_topics.load(sys.argv[1]).transform(['w1'])"
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.ppt"], check=True)


@pytest.mark.parametrize("name", [*FLAT, *LAYERED])
def test_cuda_gives_the_processors_bound_and_gradients(name, cuda, families):
    corpus, results = families[0], []
    for device in ("cpu", "cuda:0"):
        with isolated(0):
            variational = Variational(catalog.create(name, **settings_for(name)), Shape.of(corpus), None).to(device)
            batch = next(Batches(corpus.counts, device=device).in_order(100))
            bound = sum(variational.terms(variational.run(batch, draw=False)).values()) / corpus.num_tokens
            bound.backward()
        gradients = [each.grad.cpu().ravel() for each in variational.parameters() if each.grad is not None]
        results.append((bound.item(), torch.cat(gradients)))
    (bound, gradient), (on_gpu, gradient_on_gpu) = results
    assert on_gpu == pytest.approx(bound, rel=1e-3)
    assert (gradient_on_gpu - gradient).norm() < 0.01 * gradient.norm()


@pytest.mark.parametrize(("size", "limit"), [(200, 270), (1000, 100), (4000, 50)])
def test_a_bound_that_keeps_rising_does_not_keep_a_small_corpus_training(size, limit):
    corpus = tiny.corpus(matrix=tiny.counts(size))
    with isolated(0):
        variational = Variational(tiny.model("prodlda"), Shape.of(corpus), None)
    schedule = StepSchedule(SVI(), variational, Batches(corpus.counts), warm=True).schedule
    while schedule.total is None:
        schedule.step += 1
        schedule.observe(*[range(1, schedule.step + 1)] * 2)
    assert (schedule.search, schedule.levelled_off) == (limit, False)
