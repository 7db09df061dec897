"""What can be done with a fit, as calls and as commands, for `benchmarks.everything` to time.

A call gets LDA's fit, the new documents and a folder. A command runs in a folder with that fit in `out`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ppl_topics as pt

FORMULA = "~ rating + s(year, df=4)"


def _likelihood(fit: pt.Fit, new: pt.Corpus, folder: Path) -> Any:
    """What ArviZ's `loo` waits for. It is linear in the draws."""
    return fit.to_arviz(draws=4, threads=1).log_likelihood.words.values


CALLS: dict[str, Callable[[Any, pt.Corpus, Path], Any]] = {
    "effects": lambda fit, new, folder: pt.estimate_effects(fit, FORMULA),
    "effects, clustered": lambda fit, new, folder: pt.estimate_effects(fit, FORMULA, cluster="hotel"),
    "prevalence by group": lambda fit, new, folder: pt.viz.prevalence_by(fit, "rating"),
    "report with effects": lambda fit, new, folder: pt.report(fit, folder / "a.html", effects=FORMULA, threads=1),
    "tables": lambda fit, new, folder: (fit.topics(), fit.documents()),
    "stability": lambda fit, new, folder: fit.stability(),
    "merge": lambda fit, new, folder: fit.merge([3, 7], threads=1),
    "split": lambda fit, new, folder: fit.split(3, threads=1),
    "drop": lambda fit, new, folder: fit.drop(5, threads=1),
    "refit": lambda fit, new, folder: fit.refit(more_stop_words=["room", "stay"], threads=1),
    "update": lambda fit, new, folder: fit.update(new, threads=1),
    "match": lambda fit, new, folder: fit.match(fit),
    "extend": lambda fit, new, folder: pt.extend(fit),
    "plan": lambda fit, new, folder: pt.inference.plan(pt.models.CTM(20), fit.corpus),
    "likelihood of four draws": _likelihood,
}
_AGAIN = "--out other --overwrite --threads 1"
COMMANDS = {
    "effects": f"effects out train.jsonl '{FORMULA}'",
    "report with effects": f"report out train.jsonl --effects '{FORMULA}' --overwrite --threads 1",
    "merge": f"merge out 3 7 --trained-on train.jsonl {_AGAIN}",
    "refit": f"refit out train.jsonl --more-stop-words room,stay {_AGAIN}",
    "update": f"update out test.jsonl --trained-on train.jsonl {_AGAIN}",
    "match": "match out other",
    "extend": "extend out train.jsonl --out other --overwrite",
}
