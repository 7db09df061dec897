"""Going on with a finished fit's chains."""

import ast
import copy
import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ppl_topics.errors import InputError, InputWarning, whole
from ppl_topics.inference.engine import Job
from ppl_topics.inference.mcmc.driver import MCMC, Ending
from ppl_topics.inference.mcmc.gibbs import Gibbs
from ppl_topics.inference.mcmc.keeper import Keeper
from ppl_topics.inference.mcmc.nuts import NUTS
from ppl_topics.inference.mcmc.recording import packed_draws
from ppl_topics.inference.starts.choice import NAMED, PLAIN, resolved
from ppl_topics.results import Fit
from ppl_topics.results.alignment import RECURS, matched_similarities, pairs, similarities
from ppl_topics.results.convergence import ENOUGH, stuck_chains


def extend(
    fit: Fit,
    sweeps: int | None = None,
    *,
    until: Any = None,
    effective_draws: int = ENOUGH,
    restart: bool = False,
    corpus: Any = None,
    progress: bool = False,
) -> Fit:
    """Let a sampler's chains go on from where they ended.

    Args:
        fit: A fit by `Gibbs` or `NUTS`, which stays as it is.
        sweeps: How many more to keep, rounded up to a multiple of `thin`; by default as many as were kept so far.
        until: Then go on until these sites, or "all", are reliable, as in `Gibbs`.
        effective_draws: How many `until` asks for.
        restart: Count the run so far as warm-up, and move the other chains to the best one's state. A chain that is as
            probable as the best with other topics stays where it is, since the posterior then has both.
        corpus: The training documents, for a loaded fit. A file holds no chain's state, so its run is first repeated.
        progress: Show progress on standard error.

    Returns:
        A new fit, which has the draws of both runs.

    Examples:
        >>> pt.extend(fit, 20).run.steps
        220
    """
    if not isinstance(fit, Fit) or "kept" not in fit.trace:
        raise InputError("only a fit by inference.Gibbs or inference.NUTS has chains to extend")
    if "room" in fit.run.settings:
        raise InputError("this fit has dropped its unused topics, so its chains cannot go on; fit with more sweeps")
    more = None if sweeps is None else whole("sweeps", sweeps)
    fit = fit if corpus is None else fit.with_corpus(corpus)
    if fit.corpus is None:
        raise InputError("a loaded fit needs its training documents to go on: pt.extend(fit, corpus=corpus)")
    job = Job.checked(fit.model, fit.corpus, fit.run.seed, fit.run.threads, progress)
    ending: Ending = fit.ending or _repeated(fit, job)
    engine = ending.engine
    kernel, driver = engine.kernel_of(job), engine.driver()
    if kernel is not ending.kernel:
        raise InputError("the chains of an update cannot be extended; update again with more sweeps")
    driver = replace(driver, sweeps=None, warmup=None, until=until or (), effective_draws=effective_draws)

    state: dict[str, Any] = ending.state | {"chains": [_own(chain) for chain in ending.state["chains"]]}
    step, search = max(chain["step"] for chain in state["chains"]), state["schedule"]["search"]
    # Draws stay `thin` apart only if the end moves by a multiple of that. A run that was cut short has an end ahead.
    total, levelled_off = ending.total or step, state["schedule"]["levelled_off"]
    if restart or search is None:
        search = max(kernel.plateau.least, math.ceil(1.5 * step))
        state, total, more = _restarted(state, fit, restart), search, more or max(search, total - search)
        levelled_off = None
    total += driver.thin * math.ceil((more or total - search) / driver.thin)
    state["schedule"] = state["schedule"] | {"search": search, "total": total, "doublings": 0}

    def run(job: Job) -> Fit:
        return driver.sample(engine, job, kernel, engine.kernel_options, state)

    longer = engine.fit(job, run)
    lengths: dict[str, Any] = {"warmup": search}
    lengths |= {"draws": longer.run.steps - search} if "draws" in fit.run.settings else {}
    if "sweeps" in fit.run.settings:
        lengths |= {"sweeps": longer.run.steps, "until": None}
    if fit.run.settings.get("start") == "auto" and resolved("auto", job, fit.run.settings["sweeps"]) == "warm":
        lengths |= {"start": "warm"}  # which more sweeps would no longer stand for
    lengths |= {"restarted": True} if restart else {}
    run_ = replace(
        longer.run,
        settings=fit.run.settings | lengths,
        levelled_off=levelled_off,
        seconds=fit.run.seconds + longer.run.seconds,
    )
    # A name was given to a topic's number, which another chain, if it is now the best, may use for another topic.
    before, after = pairs(similarities(fit.topic_word(), longer.topic_word()))
    places = dict(zip(before.tolist(), after.tolist(), strict=True))

    def moved(notes: dict[tuple[int, int], Any]) -> dict[tuple[int, int], Any]:
        return {(0, places[topic]): note for (layer, topic), note in notes.items() if not layer and topic in places}

    stabilities = longer.stabilities
    if run_.settings.get("restarted") or fit.history:  # these chains no longer vouch for each other
        stabilities = np.full(len(longer.inferencer.topics[0]), np.nan)
        stabilities[after] = fit.stability()[before]
    longer = replace(longer, run=run_, stabilities=stabilities, forms=fit.word_forms, history=fit.history)
    return replace(longer, names=moved(fit.names), namings=moved(fit.namings))


def _own(chain: dict[str, Any]) -> dict[str, Any]:
    """The earlier fit must stay as it is."""
    return chain | {"kernel": copy.deepcopy(chain["kernel"]), "stored": packed_draws(chain["stored"])}


def _restarted(state: dict[str, Any], fit: Fit, gather: bool) -> dict[str, Any]:
    chains, kept = state["chains"], fit.trace["kept"][0].astype(bool)
    joint = fit.trace["log_joint"][:, kept if kept.any() else slice(-1, None)]
    best, stuck, found = chains[joint.mean(1).argmax()], stuck_chains(joint), []
    for chain, low in zip(chains, stuck, strict=True):
        moves = gather and chain["step"] == best["step"] and (low or _same_topics(chain, best))
        kernel = copy.deepcopy(best["kernel"]) if moves else chain["kernel"]
        if isinstance(kernel.get("kept"), dict):
            kernel = kernel | {"kept": Keeper(dict).saved()}
        trace = chain["trace"] | {
            name: np.zeros_like(chain["trace"][name]) for name in chain["trace"].keys() & {"kept"}
        }
        found.append(chain | {"kernel": kernel, "kept": 0, "sums": {}, "trace": trace, "stored": packed_draws({})})
    return state | {"chains": found, "plan": None}


def _same_topics(*chains: dict[str, Any]) -> bool:
    if not all("topic_word" in chain["sums"] for chain in chains):
        return False
    topics = (chain["sums"]["topic_word"] / chain["kept"] for chain in chains)
    return bool(matched_similarities(*(each.mean(0) if each.ndim == 3 else each for each in topics)).min() >= RECURS)


def _repeated(fit: Fit, job: Job) -> Ending:
    """The same seed, settings and number of threads give the same chains."""
    if fit.history:
        raise InputError(
            "this fit was merged, split or updated, so its run cannot be repeated; go on with "
            "fit.refit(corpus, inference.Gibbs(sweeps))"
        )
    settings, kind = dict(fit.run.settings), {"Gibbs": Gibbs, "NUTS": NUTS}.get(fit.run.engine)
    if kind is None or settings.get("kernel") or settings.get("start", "warm") not in (*PLAIN, *NAMED):
        raise InputError(
            "this fit holds no state of its chains, and cannot be run again from its settings, since its engine, "
            "kernel or start is an object of your own; fit again with more sweeps"
        )
    settings.pop("restarted", None)
    for name in settings.keys() & {"moves", "until"}:
        settings[name] = settings[name] and ast.literal_eval(settings[name])
    engine: MCMC = kind(**settings)
    again = engine.fit(job)
    if not np.allclose(again.trace["log_joint"][:, -1], fit.trace["log_joint"][:, -1]):
        message = "the saved run could not be repeated exactly, so these are new chains with its settings"
        warnings.warn(message, InputWarning, stacklevel=3)
    if again.ending is None:
        raise InputError("this kernel's state cannot be kept; define its saved() and restore(saved)")
    return again.ending
