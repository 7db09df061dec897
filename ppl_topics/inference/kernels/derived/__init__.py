"""An exact sampler for any program whose words are a mixture of topics, derived from that program.

Once each token has a topic, the likelihood reads only counts, and has the form Σ t·log a − Σ r·a in whatever `a` the
program computed. `counts` passes that upwards, `conjugate` sums out the Dirichlet and gamma sites that it reaches, and
`discrete` and `hmc` move the rest. `derivation` chooses among them, and `kernel` runs the result.
"""

from ppl_topics.inference.kernels.derived.kernel import DerivedKernel

__all__ = ["DerivedKernel"]
