"""Bringing the names that were typed into a report, or a spreadsheet, back to the fit."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from ppl_topics.corpus.files import sources
from ppl_topics.errors import InputError
from ppl_topics.results import Fit

_CONTENT = re.compile(r'<script id="content" type="application/json">(.*?)</script>', re.DOTALL)
_GUARD = re.compile(r"^'(?='*\s*[=+\-@])")  # what keeps a spreadsheet from running a cell as a formula
_COMPARED = 5  # top words, which tell whether a row is about the same topic
#: Layer, topic and name. An empty name takes one away, and None changes nothing.
Names = Iterator[tuple[int, int, str | None]]


def fingerprint(fit: Fit) -> str:
    """The same for a fit before and after it is named, saved or loaded, and different for other topics."""
    words = [fit.top_words(_COMPARED, layer) for layer in range(fit.num_layers)]
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()[:16]


def same_words(fit: Fit) -> Callable[[int, int, str], bool]:
    """Tells whether a cell begins with the top words of this layer's topic, as stems or as whole words."""
    tops = [[fit.top_words(_COMPARED, n, whole=whole) for whole in (False, True)] for n in range(fit.num_layers)]

    def agrees(layer: int, topic: int, cell: str) -> bool:
        given = _GUARD.sub("", cell).replace(", ", " ").split()
        return any(given[: len(own)] == own[: len(given)] for own in (" ".join(t[topic]).split() for t in tops[layer]))

    return agrees


def read_names(fit: Fit, path: str | os.PathLike[str]) -> Fit:
    """Bring topics' names from a file into a fit. Another fit's names are refused.

    Args:
        fit: A fitted model.
        path: A report saved from the browser, or a table with the columns `topic`, `name` and perhaps `layer` and
            `words`. A topic with no name there keeps its own, unless it is marked as `removed`.

    Returns:
        The same fit with those names.

    Examples:
        >>> pd.DataFrame({"topic": [0], "name": ["War"]}).to_csv("names.csv", index=False)
        >>> pt.viz.read_names(fit, "names.csv").topic_names()[0]
        'War'
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    layers: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for layer, topic, name in (_from_page if path.suffix.lower() in (".html", ".htm") else _from_table)(fit, path):
        if name is not None and layers[layer].setdefault(topic, name) != name:
            raise InputError(f"{path} gives topic {topic} two names, {layers[layer][topic]!r} and {name!r}")
    for layer, names in layers.items():
        fit = fit.named(names, layer)
    return fit


def _from_page(fit: Fit, path: Path) -> Names:
    found = _CONTENT.search(path.read_text("utf-8", "replace"))
    try:
        content = json.loads(found[1] if found else "")
        same, topics = content["fingerprint"] == fingerprint(fit), content["topics"]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a report of ppl_topics") from error
    if not same:
        raise InputError(f"{path} is the report of another fit, whose topics differ")
    if not any(topic["name"] or topic.get("removed") for topic in topics):
        raise InputError(f'{path} holds no names; in the page choose "Save a copy" or "Download names", and give that')
    return ((each["layer"], each["number"], each["name"] or ("" if each.get("removed") else None)) for each in topics)


def _from_table(fit: Fit, path: Path) -> Names:
    header, *rows = sources.read_rows(path)
    header = [cell.strip().casefold() for cell in header]
    if not {"topic", "name"} <= set(header):
        raise InputError(f"{path} needs the columns topic and name; it has {', '.join(map(repr, header))}")
    top, agrees = [fit.top_words(_COMPARED, layer) for layer in range(fit.num_layers)], same_words(fit)
    for row in (dict(zip(header, cells, strict=True)) for cells in rows if "".join(cells).strip()):
        layer, topic = (row.get("layer") or "0").strip(), row["topic"].strip()
        if not (layer + topic).isdecimal() or not topic or int(layer) >= len(top) or int(topic) >= len(top[int(layer)]):
            raise InputError(f"{path} names topic {topic!r} of layer {layer}, which the model does not have")
        given, own = _GUARD.sub("", row.get("words", "")).split(), " ".join(top[int(layer)][int(topic)]).split()
        if not agrees(int(layer), int(topic), row.get("words", "")):
            raise InputError(
                f"{path} is about another fit: its topic {topic} is {' '.join(given[:_COMPARED])!r}, and the model's "
                f"is {' '.join(own)!r}. To use the names anyway, delete the column words"
            )
        name, removed = _GUARD.sub("", row["name"]).strip(), row.get("removed", "").strip().casefold() == "yes"
        yield int(layer), int(topic), name or ("" if removed else None)
