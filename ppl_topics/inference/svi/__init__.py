"""Stochastic variational inference for any program."""

from ppl_topics.inference.svi.engine import SVI

__all__ = ["SVI"]
