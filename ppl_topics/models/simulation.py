"""Running a program forwards."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pyro import poutine
from pyro.poutine.util import site_is_subsample
from scipy import sparse
from torch import Tensor
from torch.distributions import constraints

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch, SparseCounts
from ppl_topics.corpus.checks import checked_covariates, checked_words
from ppl_topics.errors import InputError, whole
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.checking import check_mixture, check_named_sites, check_simplex, explained
from ppl_topics.models.contextual import Contextual
from ppl_topics.models.isolation import isolated
from ppl_topics.models.parts.factors import base_constraint


def simulate(
    model: TopicModel,
    num_docs: int = 1000,
    doc_length: Any = 100,
    vocab_size: int = 500,
    seed: int = 0,
    *,
    vocabulary: list[str] | None = None,
    covariates: Any = None,
    given: dict[str, Any] | None = None,
) -> tuple[Corpus, dict[str, np.ndarray]]:
    """Draw a corpus from a model's own program, to see whether a fit recovers what is known to be there.

    Args:
        model: A model object.
        num_docs: D.
        doc_length: One length, or (D,). Models with Poisson counts draw their own.
        vocab_size: V.
        seed: Fixes the random draws.
        vocabulary: The words, in place of `vocab_size` made-up ones.
        covariates: A (D, C) array; or for a model whose settings name columns, a frame or a dict of those.
        given: Values at which to fix sites, by name.

    Returns:
        The corpus, and the value of every other site by name. A site called `label` becomes the corpus's labels.

    Examples:
        >>> simulated, truth = pt.simulate(pt.models.LDA(3), num_docs=20, vocab_size=50)
        >>> simulated.counts.shape, truth["topic_word"].shape
        ((20, 50), (3, 50))
    """
    return Simulator(model, num_docs, doc_length, vocab_size, vocabulary, covariates)(seed, given)


class Simulator:
    """`simulate` with its settings checked once, for many draws."""

    def __init__(
        self,
        model: TopicModel,
        num_docs: int,
        doc_length: Any,
        vocab_size: int,
        vocabulary: list[str] | None = None,
        covariates: Any = None,
    ) -> None:
        if not isinstance(model, TopicModel):
            raise InputError(f"model must be a TopicModel object, such as models.LDA(20), not {model!r}")
        whole("num_docs", num_docs)
        if np.shape(doc_length) not in ((), (num_docs,)):
            raise InputError(f"doc_length must be one length or {num_docs} of them")
        lengths = [whole("doc_length", length, 0) for length in np.broadcast_to(doc_length, num_docs).tolist()]
        words = [f"w{i}" for i in range(whole("vocab_size", vocab_size))] if vocabulary is None else vocabulary
        self._model, self._words = model, checked_words(words)
        self._columns: Any = {}
        if hasattr(covariates, "items") and (model := model.designed(covariates)).design:
            blank = Corpus.from_counts(sparse.csr_matrix((num_docs, len(words))), words).with_columns(covariates)
            self._model, self._columns, covariates = model, blank.columns, model.design.applied(blank).covariates
        self._covariates = covariates = None if covariates is None else checked_covariates(covariates, num_docs)
        self._shape = Shape(self._words, 0 if covariates is None else covariates.shape[1])
        self._batch = Batch(None, _tensor(lengths).float(), len(self._words), num_docs, None, _tensor(covariates))
        self._built: Any = None

    def __call__(self, seed: int, given: dict[str, Any] | None = None) -> tuple[Corpus, dict[str, np.ndarray]]:
        """Parameters that have no prior are made under the first call's seed."""
        with isolated(whole("seed", seed, 0), threads=1), torch.no_grad():
            first, self._built = self._built is None, self._built or self._model.built(self._shape).eval()
            fixed = {name: _tensor(value) for name, value in (given or {}).items()}
            with (
                poutine.trace() as tracer,
                _Given(fixed, first),
                explained(self._built, self._batch, lambda: _values(tracer)),
            ):
                self._built.call("model", self._batch)
        sites = _sites(tracer)
        if unknown := fixed.keys() - sites.keys():
            raise InputError(f"the model has no site {min(unknown)!r}; its sites are {', '.join(sites)}")
        shape = self._batch.size, len(self._words)
        drawn = [n for n, s in sites.items() if not s["is_observed"] and s["value"].shape == shape]
        if not drawn:
            raise InputError("the model drew no (documents, words) counts; it must observe batch.counts at one site")
        if first:
            check_named_sites(_values(tracer), self._batch)
            check_mixture(drawn[-1], sites[drawn[-1]]["fn"])
        counts = sites.pop(drawn[-1])["value"]
        counts = counts if isinstance(counts, SparseCounts) else SparseCounts.from_dense(counts)
        matrix = sparse.csr_matrix((counts.values.numpy(), counts.words.numpy(), counts.offsets.numpy()), counts.shape)
        truth = {name: site["value"].numpy().copy() for name, site in sites.items() if site["value"].numel()}
        corpus = Corpus.from_counts(matrix, self._words, truth.get("label"), covariates=self._covariates)
        if isinstance(self._model, Contextual) and self._covariates is None:
            corpus = corpus.with_data(embeddings=truth["embedding"])
        return replace(corpus, columns=self._columns), truth


class _Given(poutine.messenger.Messenger):
    """Fixes sites to values; and if they are to be `checked`, only to such as the sites could have drawn."""

    def __init__(self, values: dict[str, Tensor], checked: bool) -> None:
        super().__init__()
        self._values, self._checked = values, checked

    def _pyro_sample(self, message: dict[str, Any]) -> None:
        if message["name"] in self._values:
            message["value"], message["is_observed"] = self._values[message["name"]], True
        elif isinstance(message["fn"], torch.distributions.LKJCholesky) and message["value"] is None:
            message["value"] = _lkj_draw(message["fn"])

    def _pyro_post_sample(self, message: dict[str, Any]) -> None:
        name, fn, value = message["name"], message["fn"], message["value"]
        if not self._checked or name not in self._values or message["infer"].get("_deterministic"):
            return
        if value.shape != fn.shape():
            raise InputError(f"site {name!r} has shape {tuple(fn.shape())}, and is given {tuple(value.shape)}")
        if base_constraint(fn.support) is constraints.simplex:
            check_simplex(f"the given {name!r}", value)
        elif not fn.support.is_discrete and not fn.support.check(value).all():
            raise InputError(f"the given {name!r} lies outside that site's support, {base_constraint(fn.support)}")


def _lkj_draw(fn: torch.distributions.LKJCholesky) -> Tensor:
    """torch's own draws do not follow its density: beyond two dimensions their correlations are too large. Row k is
    the direction of k normal values and the root of a χ² with 2η + d − 1 − k degrees of freedom."""
    freedom = 2 * fn.concentration[..., None] + fn.dim - 1 - torch.arange(fn.dim)
    rows = torch.randn(fn.batch_shape + fn.event_shape).tril(-1)
    rows += torch.distributions.Chi2(freedom).sample().sqrt().diag_embed()
    return rows / rows.norm(dim=-1, keepdim=True)


def _sites(tracer: Any) -> dict[str, Any]:
    return {
        n: site for n, site in tracer.trace.nodes.items() if site["type"] == "sample" and not site_is_subsample(site)
    }


def _values(tracer: Any) -> dict[str, Any]:
    return {name: site["value"] for name, site in _sites(tracer).items()}


def _tensor(value: Any) -> Any:
    if value is None:
        return None
    tensor = torch.tensor(np.asarray(value))
    return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor
