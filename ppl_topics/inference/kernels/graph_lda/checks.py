"""Checks of a saved graph state. The moves index without checks, so they must never see an impossible one."""

from typing import Any

import numpy as np

from ppl_topics.inference.kernels.graph_lda.state import Documents
from ppl_topics.inference.kernels.samples import require, unpacked
from ppl_topics.inference.runtime.checkpoint import concentration, like
from ppl_topics.models.parts.concepts import EXIT, Slots


def graph(slots: Slots, values: dict[str, Any], edges: np.ndarray) -> None:
    """The hyperparameters and `active` slots among `values`, and (source, target, stick position) rows."""
    for name in ("alpha", "beta", "eta", "gamma"):
        concentration(values[name], np.empty(slots.depth + 1 if name == "gamma" else ()))
    active = like(values["active"], np.empty(len(slots), bool))
    require(active[slots.permanent].all(), "slots")
    source, target, position = like(edges, np.empty((len(edges), 3), np.int64), EXIT, len(slots)).T
    require((source >= 0).all() and (position >= 0).all() and (edges[:, :2] < len(slots)).all(), "edges")
    inner = target != EXIT
    drop = (slots.layer[target] - slots.layer[source])[inner]
    require(active[source].all() and active[target[inner]].all(), "edges")
    require((drop >= 1).all() and (slots.skip or slots.frozen or (drop == 1).all()), "edges")
    if slots.frozen:
        require(np.isin(edges[inner, :2] @ [len(slots), 1], slots.edges @ [len(slots), 1]).all(), "edges")
        targets = 1 + np.bincount(slots.edges[:, 0], minlength=len(slots))
    else:
        below = np.append(np.bincount(slots.layer, active)[1:], 0)
        targets = 1 + (below[::-1].cumsum()[::-1] if slots.skip else below)[slots.layer]
    require((position < targets[source]).all(), "edges")
    require(all(len(np.unique(edges[:, [0, column]], axis=0)) == len(edges) for column in (1, 2)), "edges")


def draw(slots: Slots, values: dict[str, Any], vocab_size: int) -> None:
    """One of `inferencer.snapshot`."""
    graph(slots, values, values["edges"])
    concentration(values["traversals"], np.empty(len(values["edges"])))
    unpacked(values["counts"], (vocab_size, len(slots)))


def documents(
    slots: Slots, active: np.ndarray, tokens: Documents, paths: int, path: np.ndarray, values: dict[str, Any]
) -> None:
    """Paths, and the `cells` and `tau` among `values`. Loading them shows whether they keep to the edges."""
    steps = slots.depth + 1
    like(path, np.empty((len(tokens) * paths, steps + 1), np.int64), EXIT, len(slots) - 1)
    lengths = (path != EXIT).sum(1)
    require((path[:, 0] == 0).all() and ((path != EXIT) == (np.arange(steps + 1) < lengths[:, None])).all(), "paths")
    require((lengths <= steps).all() and active[path[path != EXIT]].all(), "paths")
    which, level = np.divmod(like(values["cells"], np.empty(len(tokens.words), np.uint16), 0, paths * steps - 1), steps)
    require((level < lengths[tokens.owners * paths + which]).all(), "levels")
    like(values["tau"], np.empty(len(path)), 0, 1)
