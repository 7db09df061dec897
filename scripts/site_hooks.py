"""What mkdocs needs besides mkdocs.yml: the pages in the repository's own layout, and the reference's entries."""

import inspect
import json
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

import ppl_topics as pt

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED = ("*.md", "LICENSE", "docs/**/*.*", "examples/*.py", "notebooks/*.*", "notebooks/solutions/*.py")
NAMESPACES = ("pt", "pt.models", "pt.inference", "pt.diagnostics", "pt.viz", "pt.taxonomy")


def on_files(files: Files, config: Any) -> Files:
    """The site has the README at its root and the manual under docs/, so one link serves in both."""
    paths = (path.relative_to(ROOT).as_posix() for pattern in PUBLISHED for path in ROOT.glob(pattern))
    pages = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    return Files([*pages, *(file for file in files if file.src_dir != config.docs_dir)])


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace("<!-- entries -->", entries()) if "<!-- entries -->" in markdown else markdown


def entries() -> str:
    """mkdocstrings reads the source, and so must be told where each lazily imported name is defined."""
    lines, seen = [], []
    for title in NAMESPACES:
        home = pt if title == "pt" else getattr(pt, title.removeprefix("pt."))
        lines.append(f"## `{title}`")
        values = {name: getattr(home, name) for name in sorted(home.__all__, key=str.lower)}
        for name, value in values.items():
            if callable(value) and value not in seen:
                seen.append(value)
                options = {"heading": f"{title}.{name}", "toc_label": name}
                if inspect.isclass(value) and any(base in values.values() for base in value.__mro__[1:]):
                    options["members"] = False  # its base's entry has them
                if value in (pt.Corpus, pt.Fit):
                    options["show_signature"] = False  # users do not call their constructors
                lines += [f"[](){{#{name}}}", f"::: {value.__module__}.{name}\n    options: {json.dumps(options)}"]
    return "\n\n".join(lines)
