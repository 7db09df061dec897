"""Prevalence: each topic's share of the tokens, in the whole corpus and in groups of documents."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.corpus import Corpus
from ppl_topics.effects.clusters import clusters_in
from ppl_topics.effects.means import GroupShares, group_shares
from ppl_topics.effects.proportions import Unshrunk, documents_of
from ppl_topics.errors import InputError, InputWarning
from ppl_topics.results import Fit
from ppl_topics.results.reading import Reading
from ppl_topics.viz.groups import Groups, groups_by


def needed(fit: Fit, documents: Any) -> Corpus:
    corpus = documents_of(fit, documents)
    if corpus is None:
        raise InputError("a loaded fit keeps no documents, and prevalence needs them: pass a corpus")
    return corpus


def read(fit: Fit, documents: Any, layer: int = 0, proportions: Any = None, threads: int | None = None) -> Reading:
    corpus = needed(fit, documents)
    if proportions is None:
        return Reading(corpus, fit.transform(corpus, layer, threads=threads))
    proportions, shape = np.asarray(proportions, np.float64), (len(corpus), len(fit.topic_word(layer)))
    if proportions.shape != shape:
        raise InputError(f"layer {layer}'s proportions must have shape {shape}, not {proportions.shape}")
    if not (proportions.min() >= 0 and np.allclose(proportions.sum(1), 1, atol=0.01)):
        raise InputError("each row of proportions must sum to 1, with no negative entry, as fit.transform gives them")
    return Reading(corpus, proportions)


def known_shares(fit: Fit, documents: Any, layer: int, proportions: Any = None) -> np.ndarray | None:
    """Prevalence, for a picture that can do without it."""
    if documents is None and proportions is None and fit.corpus is None:
        return None
    return prevalence(fit, documents, layer, proportions=proportions)


def prevalence(fit: Fit, corpus: Any = None, layer: int = 0, *, proportions: Any = None) -> np.ndarray:
    """How much of a corpus each topic accounts for.

    Args:
        fit: A fitted model.
        corpus: The documents; by default the fit's own. A loaded fit has none.
        layer: Of a layered model; 0 is nearest the words.
        proportions: `fit.transform(corpus)`, if it is at hand, to save computing it again.

    Returns:
        (K,) shares of the tokens, which sum to 1.

    Examples:
        >>> pt.viz.prevalence(fit).shape
        (5,)
    """
    return read(fit, corpus, layer, proportions).shares


def shares_by(
    fit: Fit, by: Any, documents: Any, layer: int, proportions: Any, cluster: Any
) -> tuple[Groups, GroupShares]:
    corpus = needed(fit, documents)
    groups, clusters = groups_by(corpus, by), clusters_in(corpus, cluster)
    inferred = None if proportions is None else read(fit, corpus, layer, proportions).proportions
    return groups, group_shares(Unshrunk(fit, corpus, layer, inferred), groups.members, clusters)


def prevalence_by(
    fit: Fit, by: Any, corpus: Any = None, layer: int = 0, *, cluster: Any = None, proportions: Any = None
) -> pd.DataFrame:
    """How much of each group of documents each topic accounts for, with 95% intervals.

    Args:
        fit: A fitted model.
        by: A column's name, "label", or a value for each document. Dates and amounts are binned. A name that ends in a
            kind, such as "hotel:category", "rent:number" or "when:month", says how.
        corpus: The documents; by default the fit's own. A loaded fit has none.
        layer: Of a layered model; 0 is nearest the words.
        cluster: Which documents belong together: a name or values too. By default passages are clustered by their
            document, and False treats them as independent.
        proportions: `fit.transform(corpus)`, if it is at hand, to save computing it again.

    Returns:
        A row for each group and topic: `group`, `documents`, `topic`, `prevalence`, `low`, `high` and `name`.

    Examples:
        >>> pt.viz.prevalence_by(fit, "party", cluster=False).shape
        (10, 7)
    """
    groups, found = shares_by(fit, by, corpus, layer, proportions, cluster)
    for note in found.notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    count, size = found.means.shape
    table = {
        "group": np.repeat(groups.labels, size),
        "documents": np.repeat(groups.sizes, size),
        "topic": np.tile(np.arange(size), count),
        "prevalence": found.means.ravel(),
        "low": (found.means - found.margins).clip(0).ravel(),
        "high": (found.means + found.margins).clip(max=1).ravel(),
        "name": fit.topic_names(layer) * count,
    }
    return pd.DataFrame(table)
