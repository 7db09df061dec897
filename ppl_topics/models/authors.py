"""The author-topic model (Rosen-Zvi, Griffiths, Steyvers and Smyth 2004).

    π   ~ Dirichlet(1)                               the typical author     shares     (K,)
    ψ_a ~ Dirichlet(α·π)                             for each author        interests  (A, K)
    θ_d ~ Dirichlet(c·mean of its authors' ψ_a)      for each document      doc_topic  (B, K)
    x_d ~ Multinomial(n_d, θ_d·φ)

α and c, `alpha` and `closeness`, are Gamma(2, 0.2) unless given. In the paper each token picks one of the document's
authors, so θ_d is that mean itself, whatever the document says. That is the limit of a large c.
"""

from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from ppl_topics.corpus import Corpus
from ppl_topics.corpus.batch import Batch
from ppl_topics.errors import InputError
from ppl_topics.models.parts.design import column_name, learned
from ppl_topics.models.parts.hyperparameters import Hyperparameter, Prior, checked, hyperparameter
from ppl_topics.models.parts.likelihoods import SparseMultinomial
from ppl_topics.models.parts.seeds import SeedWords
from ppl_topics.models.seeded import SEED_WEIGHT, Seeded

_STRENGTH = Prior.gamma(2, 0.2)


class AuthorTopic(Seeded):
    """The author-topic model: each author has interests, and a document's topics follow those of its authors.

    A fit's `parameters["interests"]` has a row for each of its model's `author_names`.

    Args:
        num_topics: How many topics.
        authors: A column of lists of names, or of text with a `separator` between the names.
        separator: By default a semicolon.
        alpha: The larger it is, the more alike the authors are. Left out, it is learned.
        closeness: The larger it is, the closer a document keeps to its authors' interests. Left out, it is learned.
        eta: As in `LDA`.
        seed_words: As in `LDA`.
        seed_weight: As in `LDA`.

    Examples:
        >>> fitted = pt.fit(pt.models.AuthorTopic(3, "president"), corpus[::5], pt.inference.Gibbs(8, start="random"))
        >>> fitted.parameters["interests"].shape
        (2, 3)
    """

    def __init__(
        self, num_topics: int = 20, authors: str | None = None, *, separator: str | None = None,
        alpha: Hyperparameter = None, closeness: Hyperparameter = None, eta: Hyperparameter = None,
        seed_words: SeedWords | None = None, seed_weight: int = SEED_WEIGHT,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, eta, seed_words, seed_weight)
        if separator is not None and not (isinstance(separator, str) and separator):
            raise InputError(f"separator is the text between two names, such as ';', not {separator!r}")
        self.authors, self.separator = column_name("authors", authors), separator
        self.alpha, self.closeness = checked("alpha", alpha), checked("closeness", closeness)

    def model(self, batch: Batch) -> None:
        (authors, parts), like = self.design.read(batch, "authors").chunk(2, 1), batch.lengths
        topic_word = self.sample_topics(batch)
        shares = pyro.sample("shares", dist.Dirichlet(like.new_ones(self.num_topics)))
        prior = hyperparameter("alpha", self.alpha, _STRENGTH, like) * shares
        interests = pyro.sample("interests", dist.Dirichlet(prior.expand(len(self.author_names), -1)).to_event(1))
        mean = (parts[..., None] * torch.cat([interests, shares[None]])[authors.long()]).sum(1)
        prior = hyperparameter("closeness", self.closeness, _STRENGTH, like) * mean
        with batch.plate():
            doc_topic = pyro.sample("doc_topic", dist.Dirichlet(prior.clamp_min(1e-30)))
            pyro.sample("words", SparseMultinomial(doc_topic, topic_word, batch.lengths), obs=batch.counts)

    @property
    def author_names(self) -> list[str]:
        """The authors of the training documents, in alphabetical order."""
        return list(self.design["authors"].labels)

    def documents_written(self, corpus: Corpus) -> np.ndarray:
        """How many documents each author has a part in.

        Args:
            corpus: Documents as `fit.prepare` gives them.

        Returns:
            (A,) counts, in the order of `author_names`.
        """
        (places, parts), size = np.hsplit(np.asarray(corpus.covariates), 2), len(self.author_names)
        return np.bincount(places[parts > 0].astype(np.int64), minlength=size)[:size]

    def codings(self, data: Any) -> dict[str, Any]:
        if self.authors is None:
            raise InputError('author-topic needs the column of the documents\' authors, as in authors="authors"')
        return {"authors": learned("Members", data, self.authors, self.separator)}
