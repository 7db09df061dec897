"""Geometries and knowledge penalties."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from torch.distributions import Normal, kl_divergence

from ppl_topics.models import Contrastive, Euclidean, Gaussian, Lorentz, Margin, Poincare
from ppl_topics.models.parts import gaussian_kernel
from ppl_topics.models.parts.geometries import hyperbolic_distance

GEOMETRIES = [Euclidean(), Gaussian(), Poincare(), Lorentz(1.0)]


def normal(*shape, seed=0, dtype=torch.float64):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape), dtype=dtype)


def test_the_gaussian_kernel_matches_quadrature():
    (mu, s), (nu, t) = (0.3, 0.5), (-1.1, 2.0)
    overlap = integrate.quad(lambda x: stats.norm.pdf(x, mu, s**0.5) * stats.norm.pdf(x, nu, t**0.5), -20, 20)[0]
    score = gaussian_kernel.log_kernel(*torch.tensor([mu, s, nu, t]).reshape(4, 1, 1))
    assert score.item() - np.log(2 * np.pi) / 2 == pytest.approx(np.log(overlap), abs=1e-5)


@pytest.mark.parametrize("route", [gaussian_kernel.log_kernel, gaussian_kernel.blocked])
@pytest.mark.parametrize(("rows", "columns", "size"), [(1, 1, 1), (1100, 33, 17), (5, 70, 100)])
def test_fused_and_blocked_kernels_equal_broadcasting(route, rows, columns, size, monkeypatch):
    monkeypatch.setattr(gaussian_kernel, "_BLOCK", 50_000)
    lower, upper = (4 * normal(n, 2 * size, seed=n).requires_grad_() for n in (rows, columns))
    weights = normal(rows, columns)
    exact = gaussian_kernel.broadcast(*Gaussian.moments(lower), *Gaussian.moments(upper))
    ours = route(*Gaussian.moments(lower.float()), *Gaussian.moments(upper.float())).double()
    torch.testing.assert_close(ours, exact, rtol=1e-5, atol=1e-4)
    gradients = (torch.autograd.grad(value, (lower, upper), weights) for value in (ours, exact))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=2e-2)


@pytest.mark.parametrize("variance", [0.1, 10.0])
def test_products_of_extreme_variances_stay_in_range(variance):
    moments = torch.zeros(2, 300), torch.full((2, 300), variance)
    assert gaussian_kernel.log_kernel(*moments, *moments)[0, 0] == pytest.approx(-150 * np.log(2 * variance), rel=1e-5)


def test_the_gaussian_divergence_is_torchs_kl():
    lower, upper = normal(4, 6), normal(3, 6, seed=1)
    (mu, s), (nu, t) = Gaussian.moments(lower), Gaussian.moments(upper)
    exact = kl_divergence(Normal(mu[:, None], s[:, None].sqrt()), Normal(nu, t.sqrt())).sum(-1)
    torch.testing.assert_close(Gaussian().divergence(lower, upper), exact)


@given(st.sampled_from([0.01, 0.3, 1.0]), st.integers(1, 5), st.integers(0, 99))
def test_hyperbolic_distance_equals_both_models_formulas(kappa, size, seed):
    u, v = normal(4, size, seed=seed) / 2, normal(3, size, seed=seed + 100) / 2
    w, z = (kappa**0.5 * tangents.norm(dim=1, keepdim=True) for tangents in (u, v))
    x, y = w.tanh() * u / w, z.tanh() * v / z
    room = (1 - kappa * x.square().sum(1, keepdim=True)) * (1 - kappa * y.square().sum(1))
    ball = torch.acosh(1 + 2 * kappa * (x[:, None] - y).square().sum(-1) / room) / kappa**0.5
    hyperboloid = torch.acosh(w.cosh() * z.cosh().T - kappa * (w.sinh() * u / w) @ (z.sinh() * v / z).T) / kappa**0.5
    torch.testing.assert_close(hyperbolic_distance(u, v, kappa, 2), ball)
    torch.testing.assert_close(hyperbolic_distance(u, v, kappa, 1), hyperboloid)


@pytest.mark.parametrize("stretch", [1, 2])
def test_hyperbolic_limits_and_gradients(stretch):
    u, v = normal(4, 3).requires_grad_(), normal(2, 3, seed=1).requires_grad_()
    torch.testing.assert_close(hyperbolic_distance(0 * v, u, 0.5, stretch)[0], stretch * u.norm(dim=1))
    torch.testing.assert_close(hyperbolic_distance(u, v, 1e-9, stretch), stretch * torch.cdist(u, v))
    assert torch.autograd.gradcheck(lambda a, b: hyperbolic_distance(a, b, 0.5, stretch, -1), (u, v), eps=1e-6)
    far = 3 * u.detach().float()  # beyond float32, which the high curvature turns off
    assert hyperbolic_distance(far, far, 1.0, stretch).diagonal().max() < 0.01


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=repr)
def test_gradients_are_finite_at_the_origin_at_equal_points_and_far_out(geometry):
    points = geometry.embed(torch.tensor([[0.0, 0], [1, 2], [1, 2], [1e3, -1e3]])).requires_grad_()
    for function in (geometry.score, geometry.divergence):
        assert torch.autograd.grad(function(points, points).sum(), points)[0].isfinite().all()
    assert geometry.divergence(points[:3], points[:3]).diagonal().abs().max() < 0.05


@pytest.mark.parametrize("geometry", GEOMETRIES[1:], ids=repr)
def test_nearer_words_are_likelier(geometry):
    words = geometry.embed(torch.tensor([[0.5, 0.1], [0.5, 0.4], [-0.5, 0.4]]))
    scores = geometry.score(words, geometry.embed(torch.tensor([[0.5, 0.0]])))[:, 0]
    assert scores[0] > scores[1] > scores[2]


PARENTS = [torch.tensor([0, 0, 1, 1, 2, 2, 3, 3, -1]), torch.tensor([0, 0, 1, 1])]


def test_the_margin_is_zero_on_a_separated_tree_and_otherwise_works_both_ways():
    parents, geometry = [torch.tensor([0, 0, 1, -1])], Gaussian()
    topics = geometry.embed(torch.tensor([[0.0], [9.0]]))
    assert Margin().loss(geometry, [geometry.embed(torch.tensor([[0.1], [-0.2], [9], [0]])), topics], parents) == 0
    words = geometry.embed(torch.tensor([[0.1], [-2.0], [3.0], [0.0]])).requires_grad_()
    step = -torch.autograd.grad(Margin().loss(geometry, [words, topics], parents), words)[0][:, 0]
    assert step[1] > 0, "the worst child of topic 0 is pulled in"
    loss = Margin().loss(geometry, [words, topics[:1]], [torch.tensor([0, 0, 5, -1])])
    assert torch.autograd.grad(loss, words)[0][2, 0] < 0, "the nearest other child is pushed out"
    assert loss.item() == pytest.approx(10 * (10 + 4 - 9))
    assert step[3] == 0, "a word outside the tree is left alone"


@pytest.mark.parametrize("negatives", [3, 256])
def test_the_contrastive_loss_is_a_cross_entropy(negatives):
    layers, geometry = [normal(size, 3, seed=size) for size in (9, 4, 2)], Poincare()
    distance = geometry.divergence(torch.cat(layers), torch.cat(layers))
    edges = [(child, 9 + parent) for child, parent in enumerate(PARENTS[0].tolist()) if parent >= 0]
    edges += [(9 + child, 13 + parent) for child, parent in enumerate(PARENTS[1].tolist())]
    losses = []
    for topic in range(9, 15):
        near = [a + b - topic for a, b in edges if topic in (a, b)]
        others = sorted(distance[i, topic] for i in range(15) if i not in (*near, topic))[:negatives]
        logits = -torch.stack([distance[near, topic].max(), *others]) / 2
        losses.append(torch.nn.functional.cross_entropy(logits, torch.tensor(0)))
    ours = Contrastive(weight=1, temperature=2, negatives=negatives).loss(geometry, layers, PARENTS)
    torch.testing.assert_close(ours, torch.stack(losses).mean())


@pytest.mark.parametrize("size", [2, 50])
@pytest.mark.parametrize("penalty", [Contrastive(), Margin()], ids=repr)
@pytest.mark.parametrize("geometry", GEOMETRIES[:3], ids=repr)
def test_a_penalty_alone_makes_each_child_nearest_its_parent(geometry, penalty, size):
    layers = [geometry.embed(0.1 * normal(n, size, seed=n, dtype=torch.float32)).requires_grad_() for n in (9, 4, 2)]

    def ordered():
        nearest = (geometry.divergence(layers[t][:8], layers[t + 1]).argsort(0)[:2].sort(0).values for t in (0, 1))
        return [pairs.T.flatten().tolist() for pairs in nearest] == [list(range(8)), list(range(4))]

    assert not ordered()
    adam = torch.optim.Adam(layers, 0.1)
    for _ in range(120):
        adam.zero_grad()
        penalty.loss(geometry, layers, PARENTS).backward()
        adam.step()
    assert ordered()
