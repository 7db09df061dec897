"""Generative programs and their guides, and the parts to write new ones from."""

from ppl_topics.corpus.batch import Batch
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.gamma_belief import PGBN
from ppl_topics.models.lda import LDA
from ppl_topics.models.logistic_normal import ETM, NVITM, HyperETM, ProdLDA
from ppl_topics.models.parts.likelihoods import SparseMultinomial, SparsePoisson
from ppl_topics.models.sawtooth import GaussianSawETM, HyperMiner, HyperMinerKG, SawETM, TopicNet
from ppl_topics.models.simulation import simulate

__all__ = [
    "ETM",
    "LDA",
    "NVITM",
    "PGBN",
    "Batch",
    "GaussianSawETM",
    "HyperETM",
    "HyperMiner",
    "HyperMinerKG",
    "ProdLDA",
    "SawETM",
    "Shape",
    "SparseMultinomial",
    "SparsePoisson",
    "TopicModel",
    "TopicNet",
    "simulate",
]
