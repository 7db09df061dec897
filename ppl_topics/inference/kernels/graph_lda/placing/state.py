"""The arrays of a search."""

from typing import Annotated

import numpy as np

from ppl_topics.compute.structs import Floats, FloatTable, Ints, IntTable, Struct

FLOOR = 1e-12  # of a weight

_Singles = Annotated[np.ndarray, "float32", 1]
_SingleTable = Annotated[np.ndarray, "float32", 2]


class Search(Struct):
    """T nodes in the order of their layers. A mixture's source 0 is `others`, and 1 + i is step i of the path."""

    table: _SingleTable  # (V, T padded) φ̂, each word's row scaled
    depth: int
    first: Ints  # (L + 2,) each layer's first node
    layer: Ints
    skip: bool
    offsets: Ints  # the listed edges, by source and then by target
    targets: Ints
    log_edge: Floats
    log_unlisted: Floats  # (T,) of any other edge to the next layer, or with `skip` to a deeper one
    log_exit: Floats
    paths: int
    kappa: float
    from_leaf: bool
    dirichlet: bool
    gamma: Floats
    tau_a: float
    tau_b: float

    # The document in hand, by distinct word
    size: int
    tokens: float
    words: Ints
    counts: _Singles
    others: _Singles
    ratio: _Singles
    sources: _SingleTable  # (words·(L + 2), 32)
    # by path
    shares: Floats
    means: FloatTable  # (Q, T)
    # by node
    gain: _Singles
    arriving: Floats  # the best score of a path from the root, with this node's gain
    leaving: Floats  # and of one from here to an exit, without it
    before: Ints
    after: Ints
    # by lane
    queue: IntTable  # (33, L + 2) paths, in the rows that `order` gives
    order: Ints
    promise: Floats
    nodes: Annotated[np.ndarray, "uint32", 2]  # (L + 1, 32)
    weights: _SingleTable  # (L + 2, 32)
    expected: _SingleTable  # tokens, likewise
    likelihood: _Singles
    # by candidate. The first is the root alone, which only starts the search.
    count: int
    path: IntTable
    key: Ints
    length: Ints
    tau: Floats
    score: Floats
    mixture: FloatTable  # (·, L + 2)
