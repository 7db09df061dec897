"""Which topics go together, in a model that has a site `correlation`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError, share
from ppl_topics.results import Fit
from ppl_topics.results.posterior import Posterior

if TYPE_CHECKING:
    import networkx as nx

_DRAWS = 200


def topic_correlations(fit: Fit, probability: float = 0.95, *, seed: int = 0) -> pd.DataFrame:
    """Which topics go together, in a `ctm` or `stm` fit.

    The correlation is between two topics' log ratios to a document's average topic. Since those ratios sum to zero,
    unrelated topics have about −1 / (K − 1).

    Args:
        fit: A fitted model.
        probability: Of the intervals.
        seed: Fixes the random draws.

    Returns:
        A row for each pair, highest first: `topic`, `name`, `other`, `other_name`, `correlation`, `low` and `high`.

    Examples:
        >>> len(pt.topic_correlations(pt.fit("ctm", test, pt.inference.Gibbs(16, start="random"), num_topics=3)))
        3
    """
    if "correlation" not in fit.parameters:
        raise InputError(f"{type(fit.model).__name__} has no correlations between topics; ctm and stm have")
    tail = (1 - share("probability", probability)) / 2
    posterior = Posterior(fit, documents=0, draws=_DRAWS, seed=seed)
    if posterior.is_point:
        raise InputError("this fit has no draws, so its correlations have no intervals; see parameters['correlation']")
    names = np.array(fit.topic_names(), object)
    first, second = np.triu_indices(len(names), 1)
    places = np.ndindex(posterior.chains, len(posterior))
    draws = np.array([posterior.at(*place, expected=True)["correlation"][first, second] for place in places])
    low, high = np.quantile(draws, [tail, 1 - tail], 0, method="weibull")
    pairs = {"topic": first, "name": names[first], "other": second, "other_name": names[second]}
    table = pd.DataFrame(pairs | {"correlation": draws.mean(0, np.float64), "low": low, "high": high})
    return table.sort_values("correlation", ascending=False, ignore_index=True)


def correlation_graph(fit: Fit, least: float = 0.0, probability: float = 0.95) -> "nx.Graph":
    """`topic_correlations` as a networkx graph.

    Args:
        fit: A fitted model.
        least: Two topics are joined if their correlation's interval lies above this.
        probability: Of the intervals.

    Returns:
        A node for each topic, with its `name`. An edge has the correlation as its `weight`, and `low` and `high`.

    Examples:
        >>> correlated = pt.fit("ctm", test, pt.inference.Gibbs(16, start="random"), num_topics=3)
        >>> len(pt.diagnostics.correlation_graph(correlated))
        3
    """
    import networkx as nx

    table, graph = topic_correlations(fit, probability), nx.Graph()
    graph.add_nodes_from((topic, {"name": name}) for topic, name in enumerate(fit.topic_names()))
    for row in table[table.low > least].itertuples():
        graph.add_edge(row.topic, row.other, weight=row.correlation, low=row.low, high=row.high)
    return graph
