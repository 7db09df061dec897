"""Have a sampler's chains settled, and do they agree?"""

from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.diagnostics.findings import Diagnosis, listed
from ppl_topics.diagnostics.intervals import Gathered
from ppl_topics.evaluation.held_out import hold_out, shared_log_probs
from ppl_topics.results import Fit
from ppl_topics.results.alignment import matched_similarities
from ppl_topics.results.convergence import FEWEST, ess, r_hat, r_hat_limit
from ppl_topics.results.draws import spread
from ppl_topics.results.posterior import Posterior

RECURS = 0.8  # the similarity from which two chains' topics read as the same one
_CREEP = 0.02  # nats a token. On real text the log joint rises a little for ever, while the topics hardly change
_LABEL_FREE = {"log_joint": "log joint", "nodes": "nodes", "eta": "eta", "precision": "precision"}


def check_trace(fit: Fit, tokens: int | None, held_out: np.ndarray | None, into: Diagnosis) -> None:
    """Statistics that do not depend on how topics are numbered."""
    kept, chains = fit.trace["kept"][0].astype(bool), len(fit.trace["kept"])
    series = {
        title: fit.trace[name][:, kept] for name, title in _LABEL_FREE.items() if np.ndim(fit.trace.get(name, 0)) == 2
    }
    series |= {} if held_out is None else {"held-out log likelihood a token": held_out}
    if kept.sum() < FEWEST:
        return into.add("note", "convergence", f"{kept.sum()} kept draws are too few to judge; run more sweeps.")
    rows = [(title, x.mean(), x.std(), float(ess(x)), float(r_hat(x))) for title, x in series.items() if np.ptp(x)]
    table = into.tables["Label-free statistics"] = pd.DataFrame(
        rows, columns=["statistic", "mean", "sd", "ess", "r_hat"]
    )
    joint = series["log joint"]
    if chains > 1:
        means = {title: x.mean(1) for title, x in series.items()}
        into.tables["Chains"] = pd.DataFrame({"chain": range(chains)} | means)
    limits = [r_hat_limit(series[title].shape[1]) for title in table.statistic]
    unsettled = table[table.r_hat > limits]
    figures = ", ".join(
        f"{row.statistic} {row.r_hat:.2f}" for row in (unsettled if len(unsettled) else table).itertuples()
    )
    first, second = np.array_split(joint, 2, 1)
    rise = (second.mean() - first.mean()) / tokens if tokens else np.inf
    if not len(unsettled):
        into.add("ok", "convergence", f"The label-free statistics are steady (R-hat: {figures or 'all constant'}).")
    elif chains > 1:
        into.add("warning", "convergence", f"The chains have not settled on one distribution (R-hat: {figures}).")
    elif abs(rise) < _CREEP:
        text = f"The chain still creeps (R-hat: {figures}), by {rise:.3f} nats a token, which is little."
        into.add("note", "convergence", f"{text} Its topics are usable, but its intervals are rough.")
    else:
        into.add("warning", "convergence", f"The chain is still moving (R-hat: {figures}); run more sweeps.")
    if chains == 1:
        into.add("note", "modes", "One chain cannot show whether the posterior has other modes; run four to see.")
    if "diverging" in fit.trace and (count := int(fit.trace["diverging"][:, kept].sum())):
        level = "warning" if count > 0.01 * joint.size else "note"
        text = f"{count} of {joint.size} transitions diverged, so part of the posterior may be missed"
        into.add(level, "divergences", f"{text}; raise target_accept, or use less sparse Dirichlet priors.")


def held_out_trace(fit: Fit, documents: Any, seed: int) -> np.ndarray | None:
    """(chains, draws): document completion under each stored draw's topics."""
    posterior, corpus = Posterior(fit, documents=0, draws=50), fit.prepare(documents)
    seen, held = hold_out(corpus[spread(len(corpus), 500)], seed=seed)
    if not (fit.draws and fit.inferencer.is_mixture and held.nnz and "topic_word" in posterior.at(0, 0)):
        return None
    topics = (posterior.at(c, d, expected=True)["topic_word"] for c, d in np.ndindex(posterior.chains, len(posterior)))
    scores = [np.average(shared_log_probs(each, seen, held, 1), weights=held.data) for each in topics]
    return np.reshape(scores, (posterior.chains, -1))


def check_recurrence(fit: Fit, topics: dict[str, Any], into: Diagnosis) -> None:
    """Which of the fit's topics every chain has found."""
    posterior = Posterior(fit, documents=0, draws=8)
    if posterior.chains < 2 or "topic_word" not in posterior.at(0, 0, expected=True):
        return
    reference, found = fit.topic_word(), []
    for chain in range(posterior.chains):
        total: Any = sum(posterior.at(chain, draw, expected=True)["topic_word"] for draw in range(len(posterior)))
        found.append(
            matched_similarities(reference, total.reshape(-1, *reference.shape).mean(0) / len(posterior))
        )  # over any groups
    topics["chains"], topics["least similarity"] = (np.array(found) >= RECURS).sum(0), np.min(found, 0)
    stray = np.flatnonzero(topics["chains"] < posterior.chains)
    if not len(stray):
        return into.add("ok", "modes", f"All {len(reference)} topics recur in all {posterior.chains} chains.")
    into.add(
        "warning",
        "modes",
        f"The chains are in different modes, as is usual on real text. Of {len(reference)} topics, "
        f"{len(reference) - len(stray)} recur in every chain. These do not, so lean on them less: "
        f"{listed(stray, 30)}.",
    )


def check_mixing(gathered: Gathered, words: pd.DataFrame, topics: dict[str, Any], into: Diagnosis) -> None:
    """R-hat and ESS of the aligned topics, as means over each one's top words."""
    draws, by_topic = len(gathered.posterior), words.groupby("topic")
    if draws < FEWEST:
        return into.add(
            "note", "topics' R-hat", f"{draws} draws a chain fit in draw_memory, which is too few to judge."
        )
    topics["ess"], topics["r_hat"] = by_topic.ess.mean().to_numpy(), by_topic.r_hat.mean().to_numpy()
    unmixed, limit = np.flatnonzero(topics["r_hat"] > r_hat_limit(draws)), r_hat_limit(draws)
    if not len(unmixed):
        text = f"Once aligned, the topics agree: R-hat is at most {np.nanmax(topics['r_hat']):.2f}"
        return into.add("ok", "topics' R-hat", f"{text}, and ESS at least {np.nanmin(topics['ess']):.0f}.")
    into.add(
        "warning" if gathered.posterior.chains > 1 else "note",
        "topics' R-hat",
        f"Even aligned, {len(unmixed)} of {len(topics['r_hat'])} topics have an R-hat above {limit:.2f}: "
        f"{listed(unmixed)}. Their intervals are no reliable measure of uncertainty.",
    )
