"""Export to pyLDAvis, an optional dependency, with the topics' own numbers."""

import base64
import html
import os
from pathlib import Path
from typing import Any

import numpy as np

from ppl_topics.compute.atomic import replacing
from ppl_topics.errors import InputError
from ppl_topics.results import Fit
from ppl_topics.viz.shares import read

_FLOOR = 1e-12  # pyLDAvis takes logarithms, and anchor words give exact zeros


def to_pyldavis(fit: Fit, corpus: Any = None, layer: int = 0, *, proportions: Any = None, **options: Any) -> Any:
    """Export a fit to pyLDAvis, which must be installed.

    Args:
        fit: A fitted model.
        corpus: The documents; by default the fit's own. A loaded fit has none.
        layer: Of a layered model; 0 is nearest the words.
        proportions: `fit.transform(corpus)`, if it is at hand, to save computing it again.
        **options: For `pyLDAvis.prepare`.

    Returns:
        What `pyLDAvis.display` and `save_pyldavis` take.

    Examples:
        >>> len(pt.viz.to_pyldavis(fit).topic_coordinates)
        5
    """
    try:
        import pyLDAvis
    except ImportError as error:
        raise InputError("this export needs pyLDAvis: pip install pyldavis") from error

    class Numbered(pyLDAvis.PreparedData):
        names: dict[int, str]

        def to_dict(self) -> dict[str, Any]:
            """The viewer finds a word's circles by their places from 1, whatever the topics' numbers are."""
            data = super().to_dict()
            data["token.table"]["Topic"] = [topic + 1 for topic in data["token.table"]["Topic"]]
            return data

        def to_json(self) -> str:
            """It is pasted into a script element, which no word may end."""
            return super().to_json().replace("<", "\\u003c")

    reading = read(fit, corpus, layer, proportions)
    prepared = pyLDAvis.prepare(
        fit.topic_word(layer).clip(_FLOOR),
        reading.shares.clip(_FLOOR)[None],  # it uses the documents only for their totals
        [reading.corpus.num_tokens],
        fit.whole_words,
        np.ravel(reading.corpus.counts.sum(0)),
        **{"mds": _plane, "n_jobs": 1, "lambda_step": 0.05, "sort_topics": False, "start_index": 0} | options,
    )
    if options.get("start_index", 0) != 0:
        return prepared
    numbered = Numbered(*prepared)
    if not options.get("sort_topics"):
        numbered.names = {topic: name for (level, topic), name in sorted(fit.names.items()) if level == layer}
    return numbered


def save_pyldavis(prepared: Any, path: str | os.PathLike[str]) -> None:
    """Write pyLDAvis's page, atomically, with its scripts inside so that it works offline.

    Args:
        prepared: From `to_pyldavis`.
        path: The HTML file.

    Examples:
        >>> pt.viz.save_pyldavis(pt.viz.to_pyldavis(fit), "pyldavis.html")
    """
    from pyLDAvis import prepared_data_to_html, urls

    def inline(file: str, kind: str) -> str:
        return f"data:text/{kind};base64,{base64.b64encode(Path(file).read_bytes()).decode()}"

    scripts = inline(urls.D3_LOCAL, "javascript"), inline(urls.LDAVIS_LOCAL, "javascript")
    page = prepared_data_to_html(prepared, *scripts, inline(urls.LDAVIS_CSS_LOCAL, "css"), "simple", "ldavis")
    names = (f"<b>{topic}</b> <bdi>{html.escape(name)}</bdi>" for topic, name in getattr(prepared, "names", {}).items())
    page = f'<p style="font-family: sans-serif">{" · ".join(names)}</p>{page}'  # pyLDAvis itself has numbers only
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>Topics</title>\n<body>{page}'.encode())


def _plane(topics: Any) -> np.ndarray:
    """Classical scaling of Hellinger distances. pyLDAvis's own calls Python for each pair, and can come out complex."""
    roots = np.sqrt(np.asarray(topics))
    roots -= roots.mean(0)
    values, vectors = np.linalg.eigh(roots @ roots.T)
    points = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :2]
    return np.pad(points, [(0, 0), (0, 2 - points.shape[1])])
