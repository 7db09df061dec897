"""Has a run settled, do a sampler's chains agree, and have they enough draws?"""

from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.corpus import Corpus
from ppl_topics.diagnostics import advice
from ppl_topics.diagnostics.findings import INTERVALS, TOPICS, Diagnosis, listed
from ppl_topics.diagnostics.reality import found_again
from ppl_topics.evaluation.held_out import hold_out, shared_log_probs
from ppl_topics.results import Fit
from ppl_topics.results.alignment import RECURS
from ppl_topics.results.convergence import ENOUGH, FEWEST, R_HAT_LIMIT, ess, r_hat, stuck_chains
from ppl_topics.results.draws import spread
from ppl_topics.results.posterior import Posterior
from ppl_topics.results.quantities import PREVALENCE, Quantities

_CLIMB = 0.04  # nats a token. On real text the log joint rises a little for ever, while the topics hardly change
_LABEL_FREE = {"log_joint": "log joint", "nodes": "nodes", "eta": "eta", "precision": "precision"}
_IN_WORDS = {
    "topic_word": "the topics' words",
    "doc_topic": "the documents' proportions",
    PREVALENCE: "the topics' prevalence",
    "log_joint": "the log joint",
}


def check_trace(fit: Fit, tokens: int | None, held_out: np.ndarray | None, into: Diagnosis) -> None:
    """Statistics that do not depend on how topics are numbered."""
    kept, chains = fit.trace["kept"][0].astype(bool), len(fit.trace["kept"])
    series = {
        title: fit.trace[name][:, kept] for name, title in _LABEL_FREE.items() if np.ndim(fit.trace.get(name, 0)) == 2
    }
    series |= {} if held_out is None else {"held-out log likelihood a token": held_out}
    if kept.sum() >= FEWEST:
        rows = [(name, x.mean(), x.std(), float(ess(x)), float(r_hat(x))) for name, x in series.items() if np.ptp(x)]
        into.tables["Label-free statistics"] = pd.DataFrame(rows, columns=["statistic", "mean", "sd", "ess", "r_hat"])
        if chains > 1:
            into.tables["Chains"] = pd.DataFrame({"chain": range(chains)} | {n: x.mean(1) for n, x in series.items()})
    _check_climb(fit, kept, tokens, into)
    if "diverging" in fit.trace and (count := int(fit.trace["diverging"][:, kept].sum())):
        text = f"{count} of {chains * kept.sum()} transitions diverged, so part of the posterior may be missed."
        if count <= 0.01 * chains * kept.sum():
            return into.add("note", "divergences", text)
        accept = round(1 - (1 - fit.run.settings.get("target_accept", 0.8)) / 5, 4)
        call = advice.refit(f"NUTS(chains={max(chains, 2)}, target_accept={accept})")
        into.fail(INTERVALS, "divergences", f"{text} Less sparse Dirichlet priors also help.", call)


def _check_climb(fit: Fit, kept: np.ndarray, tokens: int | None, into: Diagnosis) -> None:
    """Of the best chain, whose topics the fit has."""
    joint, steps = fit.trace["log_joint"], fit.run.steps
    joint = joint[:, kept] if kept.sum() >= 4 else joint[:, joint.shape[1] // 2 :]
    short = fit.run.engine == "Gibbs" and steps < 100
    call = advice.DEFAULTS if short else "pt.extend(fit, restart=True, corpus=corpus)"
    if fit.history or "room" in fit.run.settings:  # its chains cannot go on
        call = advice.refit(f"Gibbs({max(2 * steps, 200)})", fit)
    if joint.shape[1] < 4:
        into.doubt(TOPICS, "convergence", f"{steps:,} sweeps left too few draws to show that the chain settled.", call)
    elif tokens:
        first, second = np.array_split(joint[joint.mean(1).argmax()], 2)
        rise = second.mean() - first.mean()
        if rise > max(_CLIMB * tokens, 3 * second.std(), 30):
            text = f"The chain was still climbing while its draws were kept, by {rise / tokens:.2f} nats a token."
            into.fail(TOPICS, "convergence", text, call)
        else:
            into.add("ok", "convergence", f"The chain had stopped climbing ({steps:,} sweeps).")


def held_out_trace(fit: Fit, corpus: Corpus, seed: int) -> np.ndarray | None:
    """(chains, draws): document completion under each stored draw's topics."""
    posterior = Posterior(fit, documents=0, draws=25)
    seen, held = hold_out(corpus[spread(len(corpus), 300)], seed=seed)
    if not (fit.draws and fit.inferencer.is_mixture and held.nnz and "topic_word" in fit.draws.chains[0][0]):
        return None
    topics = (posterior.topics(*place) for place in np.ndindex(posterior.chains, len(posterior)))
    scores = [np.average(shared_log_probs(each, seen, held, 1), weights=held.data) for each in topics]
    return np.reshape(scores, (posterior.chains, -1))


def check_recurrence(posterior: Posterior, topics: dict[str, Any], into: Diagnosis) -> np.ndarray:
    """Which of the fit's topics some chain has not found."""
    fit, size = posterior.fit, len(topics["topic"])
    if posterior.chains < 2 or not fit.draws or "topic_word" not in fit.draws.chains[0][0]:
        return np.empty(0, int)
    reference, draws, found, again = fit.inferencer.topics[0], spread(len(posterior), 6), [], []
    for chain in range(posterior.chains):
        mean: Any = sum(posterior.topics(chain, draw) for draw in draws) / len(draws)
        found.append(np.sqrt(reference * mean).sum(1))
        again.append(found_again(reference, mean, reference.mean(0), aligned=True))
    topics["chains"], topics["least similarity"] = (np.array(found) >= RECURS).sum(0), np.min(found, 0)
    stray = np.flatnonzero(topics["chains"] < posterior.chains)
    if size > 1 and (elsewhere := (np.sum(again, 0) > 1).sum()) < size / 2:
        text = f"Only {elsewhere} of the {size} topics appear in any other chain, so the rest may be chance."
        into.fail(TOPICS, "modes", text, advice.RESIZE)
    elif not len(stray) and (since := _shared_start(fit)):
        into.add("note", "modes", f"The chains have the same topics, but that is no sign that others would.{since}")
    elif not len(stray):
        into.add("ok", "modes", f"All {size} topics recur in all {posterior.chains} chains.")
    else:
        text = f"Of {size} topics, {size - len(stray)} recur in every chain. These do not, so lean on them less"
        into.add("note", "modes", f"{text}: {listed(stray, 30)}. That is usual on real text.")
    return stray


def check_mixing(
    quantities: Quantities, about: list[str] | None, stray: np.ndarray, topics: dict[str, Any], into: Diagnosis
) -> None:
    """R-hat and ESS of everything that can be read, or of what the user asks `about`."""
    fit, chains = quantities.posterior.fit, quantities.posterior.chains
    table = into.tables["Mixing"] = quantities.table()
    if quantities.topics_vary and len(quantities.posterior) >= FEWEST:
        for name, values in quantities.mixing("topic_word").items():
            topics[name] = values[: quantities.columns.size].reshape(quantities.columns.shape).mean(1)
    table = table if about is None else table[table.quantity.isin(about)]
    apart, few, loose = (table[table.state == state] for state in ("disagree", "too few draws", "not aligned"))
    more = advice.chains(fit, None)
    usual = fit.run.settings.get("draw_memory") in (None, 32) and not fit.run.settings.get("moves")
    if chains > 1 and usual and not _from_anchors(fit):
        more = advice.extend(fit, about)

    if len(apart):
        figures = listed((f"{_named(row.quantity)} {row.r_hat:.2f}" for row in _worst_first(apart).itertuples()), 4)
        who = "The chains disagree" if chains > 1 else "The chain's two halves disagree"
        text, call = _remedy(fit, about, stray) if chains > 1 else ("", more)
        into.fail(INTERVALS, "mixing", f"{who} (R-hat: {figures}; the limit is {R_HAT_LIMIT}).{text}", call)
    elif len(few):
        worst = _worst_first(few).iloc[0]
        text = f"There are too few draws to judge: {len(quantities.posterior)} a chain."
        if not np.isnan(worst.r_hat):
            text = (
                f"More draws are needed of {listed(map(_named, few.quantity), 6)}. R-hat is up to {worst.r_hat:.2f} "
                f"(limit {R_HAT_LIMIT}), and effective draws are as few as {few.ess.min():.0f} ({ENOUGH} are needed)."
                if few.ess.min() < ENOUGH
                else f"More draws are needed of {listed(map(_named, few.quantity), 6)}: R-hat is up to "
                f"{worst.r_hat:.3f}, and the limit is {R_HAT_LIMIT}."
            )
        into.doubt(INTERVALS, "mixing", text, more)
    elif len(reliable := table[table.state == "reliable"]):
        text = f"R-hat is at most {reliable.r_hat.max():.2f}, with at least {reliable.ess.min():.0f} effective draws"
        into.add("ok", "mixing", f"{text}, for {listed(map(_named, reliable.quantity), 6)}.{_shared_start(fit)}")
    if len(loose):
        text = (
            f"The chains number their topics differently, and {listed(loose.quantity)} cannot be aligned: its entries "
            "depend on that numbering, but are not one for each topic. It is left out of the tables."
        )
        into.doubt(INTERVALS, "alignment", text, advice.extend(fit, about, restart=True))
    still = [name for name in about or ["topic_word"] if name in quantities.series and name not in set(table.quantity)]
    if still or not len(table):
        text = f"The draws of {listed(map(_named, still)) or 'every site'} never change, so they show no uncertainty."
        into.doubt(INTERVALS, "mixing", text, advice.chains(fit, None))
    if fit.run.settings.get("moves"):
        text = "Only some of the sampler's moves were run, and those may not reach all of the posterior."
        into.doubt(INTERVALS, "moves", text, advice.chains(fit, None))
    if chains == 1:
        into.doubt(INTERVALS, "modes", "One chain cannot show whether other chains would agree with it.", more)
    elif _from_anchors(fit):
        text = "All chains began at the same anchor words, so they cannot show whether others would agree with them."
        into.doubt(INTERVALS, "modes", text, advice.chains(fit, None))


def _from_anchors(fit: Fit) -> bool:
    return str(fit.run.settings.get("start")).lower().startswith("anchor")


def _shared_start(fit: Fit) -> str:
    """A sentence, if the chains did not find their topics apart."""
    if fit.history:
        return " The chains began at the earlier fit, so they speak of these topics and of no others."
    if fit.run.settings.get("restarted"):
        return " The chains were restarted from the best of them."
    return " The chains began at the same anchor words." * _from_anchors(fit)


def _remedy(fit: Fit, about: list[str] | None, stray: np.ndarray) -> tuple[str, str]:
    """For chains that disagree: a reason, and a call."""
    stuck = np.flatnonzero(stuck_chains(fit.trace["log_joint"][:, fit.trace["kept"][0].astype(bool)]))
    if fit.run.settings.get("restarted") and (size := len(fit.inferencer.topics[0])) > 3:
        text = " They part even from one state, as is usual with many topics of real text. Fewer topics mix better."
        return text, advice.fewer_topics(size)
    if len(stuck):
        text = f" {len(stuck)} of them ended far less probable than the best, and can start again from that one."
    elif len(stray):
        return (
            " They found different topics that are about as probable, as when there are too few or too many.",
            advice.RESIZE,
        )
    else:
        text = " They may need a longer warm-up."
    return text, advice.extend(fit, about, restart=True)


def _worst_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("r_hat", ascending=False)


def _named(quantity: str) -> str:
    return _IN_WORDS.get(quantity, quantity)
