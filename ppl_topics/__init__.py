"""Topic models as Pyro programs, with inference as a separate choice.

Names are imported on first use, so that `import ppl_topics` does not wait for torch or numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "corpus": ["Corpus", "state_of_the_union"],
    "errors": ["DivergenceError", "InputError", "InputWarning", "Interrupted"],
    "results": ["Fit", "match_topics"],
    "results.supervision": ["label_effects"],
    "models": ["simulate"],
    "catalog": ["fit", "from_topics"],
    "loading": ["load"],
    "evaluation": [
        "classification",
        "clustering",
        "coherence",
        "diversity",
        "empirical_likelihood",
        "left_to_right",
        "perplexity",
        "prediction",
    ],
    "inference": ["edit_anchors", "extend"],
    "inference.export": ["program"],
    "diagnostics": ["choose_num_topics", "compare", "diagnose", "topic_correlations"],
    "effects": ["Regression", "estimate_effects"],
    "viz": ["report"],
    "estimator": ["TopicEstimator"],
    "taxonomy": [],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = [*_HOME_OF, "diagnostics", "inference", "models", "taxonomy", "viz"]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return import_module(f"{__name__}.{name}")
    if name in _HOME_OF:
        return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
