"""Run the manual's examples: each page's Python blocks and `ppl-topics` lines, in order, in an empty folder.

Every page begins with the files and names that the first two blocks of docs/lda.md make. A `text` block right after an
example is its output. With --refresh, those are written anew, and so is each picture in docs/images/ that an example
saves under the same name. Give pages to run only those.
"""

import argparse
import contextlib
import io
import os
import re
import shlex
import shutil
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd

from ppl_topics.cli import main

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(
    r"^(?P<example>```(?P<language>python|sh)\n(?P<code>.*?)^```\n)(?P<output>\n```text\n.*?^```\n)?", re.S | re.M
)
MOST_LINES, WIDTH = 16, 115  # of an output


def printed(language: str, code: str, names: dict[str, Any]) -> str:
    with contextlib.redirect_stdout(output := io.StringIO()):
        if language == "python":
            exec(code, names)
        else:
            for line in re.findall(r"^ppl-topics (.*)", code, re.M):
                with contextlib.redirect_stderr(notes := io.StringIO()):
                    failed = main(shlex.split(line, comments=True))
                if failed:
                    sys.exit(f"ppl-topics {line}\n{notes.getvalue()}")
    lines = [part for line in output.getvalue().splitlines() for part in textwrap.wrap(line, WIDTH) or [""]]
    return "\n".join(lines if len(lines) <= MOST_LINES else [*lines[: MOST_LINES - 1], "..."])


def run(page: Path, names: dict[str, Any], refresh: bool) -> None:
    def with_output(block: re.Match[str]) -> str:
        output = printed(block["language"], block["code"], names)
        if block["output"] and not output:
            sys.exit(f"{page.name} shows the output of an example that prints nothing:\n{block['code']}")
        return block["example"] + (f"\n```text\n{output}\n```\n" if block["output"] else "")

    text = EXAMPLE.sub(with_output, page.read_text(encoding="utf-8"))
    if refresh:
        page.write_text(text, encoding="utf-8")
        for picture in Path().glob("*.png"):
            if f"images/{picture}" in text:
                shutil.copy(picture, ROOT / "docs/images")


def run_all(pages: list[Path], refresh: bool) -> None:
    with tempfile.TemporaryDirectory() as first, contextlib.chdir(first):
        names: dict[str, Any] = {"__name__": "manual"}
        for block in [*EXAMPLE.finditer((ROOT / "docs/lda.md").read_text(encoding="utf-8"))][:2]:
            printed(block["language"], block["code"], names)
        for page in pages:
            began = time.process_time()
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                shutil.copytree(first, folder, dirs_exist_ok=True)
                run(page, names.copy(), refresh)
            print(f"{page.name}: {time.process_time() - began:.0f} processor seconds", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, default=[ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
    parser.add_argument("--refresh", action="store_true")
    arguments = parser.parse_args()
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # a result depends on the number of threads
    matplotlib.use("agg")
    pd.set_option("display.width", WIDTH, "display.max_columns", 20, "display.max_colwidth", 70, "display.precision", 3)
    run_all([page.resolve() for page in arguments.pages], arguments.refresh)
