"""What `Gibbs` would do with a model, in plain words."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ppl_topics.errors import InputError
from ppl_topics.inference.engine import Job
from ppl_topics.inference.kernels.derived.derivation import Derivation
from ppl_topics.inference.mcmc.kernel import has_kernel, kernel_for
from ppl_topics.inference.mcmc.nuts_kernel import checked_density
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models import Shape, TopicModel
from ppl_topics.models.isolation import isolated


@dataclass(frozen=True, repr=False)
class Plan:
    """`updates` says how each site is updated. If Gibbs cannot run the model, `obstacle` says why."""

    _job: Job
    updates: dict[str, str] = field(default_factory=dict)
    obstacle: str | None = None

    @property
    def ok(self) -> bool:
        return self.obstacle is None

    @property
    def engines(self) -> list[str]:
        """Those of Gibbs, SVI and NUTS that can run this model on this corpus."""
        return [name for name, refusal in self._refusals.items() if refusal is None]

    @cached_property
    def _refusals(self) -> dict[str, str | None]:
        model, corpus = self._job.model, self._job.corpus

        def svi() -> None:
            with isolated(0, threads=1):
                Variational(model, Shape.of(corpus), model.encode_labels(corpus))

        refusals = {"Gibbs": self.obstacle}
        for name, attempt in {"SVI": svi, "NUTS": lambda: checked_density(model, corpus)}.items():
            try:
                attempt()
                refusals[name] = None
            except InputError as error:
                refusals[name] = str(error)
        return refusals

    def __repr__(self) -> str:
        name = type(self._job.model).__name__
        if self.obstacle is None:
            how = "hand-written" if has_kernel(self._job.model) else "derived"
            width = max(map(len, self.updates))
            lines = (f"  {site:{width}}  {update}" for site, update in self.updates.items())
            return "\n".join([f"Gibbs samples {name} with a {how} kernel:", *lines])
        lines = (
            f"inference.{engine} can run it." if refusal is None else f"{engine} cannot run it: {refusal}."
            for engine, refusal in self._refusals.items()
        )
        return f"{name}:\n  " + "\n  ".join(lines)


def derivable(model: TopicModel, corpus: Any) -> bool:
    """Whether a sampler can be derived. A fit whose job has these very objects then need not derive it again."""
    job = Job.checked(model, corpus, 0, 1)
    try:
        Derivation(job.model, job.corpus).set_aside(model, corpus)
    except InputError:
        return False
    return True


def plan(model: Any, corpus: Any) -> Plan:
    """How `Gibbs` would update each site of a model, or which site is in the way and which engines can run the model.

    Args:
        model: A `TopicModel`.
        corpus: The documents that it would be fitted to.

    Returns:
        A result to print, which also has `ok`, `updates`, `obstacle` and `engines`.

    Examples:
        >>> pt.inference.plan(pt.models.DMR(3, "~ party"), corpus[::5]).updates["effects"]
        'HMC'
    """
    job = Job.checked(model, corpus, 0, 1)
    if has_kernel(job.model):
        return Plan(job, kernel_for(job.model).updates(job.model))
    try:
        return Plan(job, Derivation(job.model, job.corpus).described())
    except InputError as error:
        return Plan(job, obstacle=str(error).rstrip("."))
