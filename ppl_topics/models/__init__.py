"""Generative programs and their guides, and the parts to write new ones from."""

from ppl_topics.corpus.batch import Batch
from ppl_topics.models.authors import AuthorTopic
from ppl_topics.models.base import Shape, TopicModel
from ppl_topics.models.bursty import BurstyLDA
from ppl_topics.models.contextual import Contextual
from ppl_topics.models.dynamic import DTM
from ppl_topics.models.gamma_belief import PGBN
from ppl_topics.models.graph_lda import GraphLDA
from ppl_topics.models.hlda import HLDA
from ppl_topics.models.hpam import HPAM
from ppl_topics.models.labeled import LabeledLDA
from ppl_topics.models.lda import LDA
from ppl_topics.models.logistic_normal import ETM, NVITM, HyperETM, ProdLDA
from ppl_topics.models.nonparametric import HDP
from ppl_topics.models.parts.bursty import BurstyMultinomial
from ppl_topics.models.parts.encoders import Encoder
from ppl_topics.models.parts.geometries import Euclidean, Gaussian, Geometry, Lorentz, Poincare
from ppl_topics.models.parts.likelihoods import SoftmaxMultinomial, SparseMultinomial, SparsePoisson
from ppl_topics.models.parts.penalties import Contrastive, Margin, Penalty
from ppl_topics.models.sawtooth import GaussianSawETM, HyperMiner, HyperMinerKG, SawETM, Sawtooth, TopicNet
from ppl_topics.models.short_texts import GSDMM
from ppl_topics.models.simulation import simulate
from ppl_topics.models.structural import CTM, DMR, STM
from ppl_topics.models.supervised import SLDA, SLDATheta

__all__ = [
    "CTM",
    "DMR",
    "DTM",
    "ETM",
    "GSDMM",
    "HDP",
    "HLDA",
    "HPAM",
    "LDA",
    "NVITM",
    "PGBN",
    "SLDA",
    "STM",
    "AuthorTopic",
    "Batch",
    "BurstyLDA",
    "BurstyMultinomial",
    "Contextual",
    "Contrastive",
    "Encoder",
    "Euclidean",
    "Gaussian",
    "GaussianSawETM",
    "Geometry",
    "GraphLDA",
    "HyperETM",
    "HyperMiner",
    "HyperMinerKG",
    "LabeledLDA",
    "Lorentz",
    "Margin",
    "Penalty",
    "Poincare",
    "ProdLDA",
    "SLDATheta",
    "SawETM",
    "Sawtooth",
    "Shape",
    "SoftmaxMultinomial",
    "SparseMultinomial",
    "SparsePoisson",
    "TopicModel",
    "TopicNet",
    "simulate",
]
