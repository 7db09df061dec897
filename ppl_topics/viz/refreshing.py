"""Putting a fit's names into a report that is already written."""

import html
import json
import os
import re
from pathlib import Path

from ppl_topics.compute.atomic import replacing
from ppl_topics.results import Fit
from ppl_topics.viz.content import encoded
from ppl_topics.viz.names import _CONTENT, fingerprint

_UNSCRIPTED = re.compile(r'(<td dir="auto" data-name="(\d+)">)[^<]*')  # the names for a browser without JavaScript


def refresh_report(fit: Fit, path: str | os.PathLike[str]) -> bool:
    """Rewrite the names in a report of this fit, atomically, and keep all else. It needs no documents. A name that only
    the page has stays, unless the topic was named since. False, with nothing changed, if there is no such report."""
    try:
        page = Path(path).read_bytes().decode()
        found = _CONTENT.search(page)
        content = json.loads(found[1] if found else "")
        if not found or content["fingerprint"] != fingerprint(fit):
            return False
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return False
    for topic in content["topics"]:
        key = topic["layer"], topic["number"]
        if fit.namings.get(key, 0) != topic.get("namings", 0) or not (topic["name"] or topic.get("removed")):
            topic |= {"name": fit.names.get(key, ""), "namings": fit.namings.get(key, 0), "removed": False}
    head = _UNSCRIPTED.sub(
        lambda cell: cell[1] + html.escape(content["topics"][int(cell[2])]["name"]), page[: found.start(1)]
    )
    with replacing(Path(path)) as file:
        file.write((head + encoded(content) + page[found.end(1) :]).encode(errors="replace"))
    return True
