"""The calls that a verdict names. Each is Python, in which `fit` is the fit and `corpus` its training documents."""

from ppl_topics import catalog
from ppl_topics.corpus import Corpus
from ppl_topics.inference import plan
from ppl_topics.inference.mcmc.kernel import has_kernel
from ppl_topics.models import LDA
from ppl_topics.results import Fit
from ppl_topics.results.draws import spread

WITH_DOCUMENTS = "pt.diagnose(fit, corpus)"
RESIZE = 'pt.fit("lda", corpus, num_topics=pt.choose_num_topics(corpus).num_topics)'
OTHER_DOCUMENTS = "pt.fit(fit.model, other_documents)"
DEFAULTS = "pt.fit(fit.model, corpus)"
_CHAINS = 'Gibbs(chains=4, until="all")'
_USUAL = dict.fromkeys(["sweeps", "warmup", "epochs", "learning_rate", "batch_size", "moves", "kernel"]) | {
    "kl_weight": 1,
}


def refit(engine: str, fit: Fit | None = None) -> str:
    """A `fit` that was merged, split or updated keeps what was done to it."""
    if fit is not None and fit.history:
        return f"fit.refit(corpus, pt.inference.{engine})"
    return f"pt.fit(fit.model, corpus, pt.inference.{engine})"


def plain_lda(fit: Fit, engine: str) -> str:
    """For when the model's own settings may be the fault."""
    return f'pt.fit("lda", corpus, pt.inference.{engine}, num_topics={len(fit.inferencer.topics[0])})'


def fewer_topics(size: int) -> str:
    return f'pt.fit("lda", corpus, pt.inference.{_CHAINS}, num_topics={size // 2})'


def allowing_repeats(fit: Fit) -> str:
    if type(fit.model) is catalog.entry("bursty-lda").model:
        return RESIZE
    return f'pt.fit("bursty-lda", corpus, pt.inference.{_CHAINS}, num_topics={len(fit.inferencer.topics[0])})'


def afresh(fit: Fit) -> str:
    """For poor topics: the default engine if the user chose its settings, and otherwise plain LDA, with its priors
    learned. A fit of plain LDA gets both at once."""
    chosen = any(fit.run.settings.get(name, usual) != usual for name, usual in _USUAL.items())
    chosen |= fit.run.settings.get("start", "auto") not in ("auto", "consensus", "warm")
    return DEFAULTS if chosen and not is_plain_lda(fit) else plain_lda(fit, "Gibbs(chains=4)")


def is_plain_lda(fit: Fit) -> bool:
    return type(fit.model) is LDA and fit.model.interchangeable


def chains(fit: Fit, corpus: Corpus | None) -> str:
    """Several chains that run until they are reliable, of this model if a sampler can run it."""
    if fit.run.engine == "NUTS":
        return refit(f"NUTS({max(fit.run.settings.get('draws', 0), 300)}, chains=4)")
    if "kept" in fit.trace or has_kernel(fit.model):
        return refit(_CHAINS, fit)
    if corpus is None:
        return WITH_DOCUMENTS
    return refit(_CHAINS, fit) if plan(fit.model, corpus[spread(len(corpus), 50)]).ok else plain_lda(fit, _CHAINS)


def extend(fit: Fit, until: list[str] | None = None, restart: bool = False) -> str:
    """A loaded fit needs its documents, and the call is the same with them and without. The chains of a fit that
    was edited or trimmed cannot go on, so it needs new ones."""
    if fit.history or "room" in fit.run.settings or (fit.run.settings.get("kernel") and fit.ending is None):
        return chains(fit, None)
    names = '"all"' if until is None else '"' + ", ".join(until) + '"'
    return f"pt.extend(fit, until={names}{', restart=True' * restart}, corpus=corpus)"
