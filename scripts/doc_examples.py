"""Run the manual's examples on made-up reviews: each page's Python blocks and `ppl-topics` lines, in order.

Give pages to run only those. The files and the names that a page takes for granted are made here.
"""

import contextlib
import io
import re
import shlex
import sys
import tempfile
import time
import types
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from dask.distributed import LocalCluster
from scipy.io import mmwrite

import ppl_topics as pt
from ppl_topics.cli import main

ROOT = Path(__file__).resolve().parents[1]
THEMES = {
    "food": "breakfast coffee eggs bread buffet juice fruit bacon tea toast",
    "travel": "train metro taxi airport station bus walk tram ticket parking",
    "room": "room bed clean quiet shower towel pillow window spotless carpet",
    "building": "lobby staff lovely pool garden desk sauna terrace lounge gym",
}
EVERYWHERE = "elevator stairs wifi internet"  # too common to become anchors by themselves
FITS_FIRST = {"report.md": "run", "diagnostics.md": "results"}  # pages that begin with a fit on disk


def reviews() -> pd.DataFrame:
    rng, rows, words = np.random.default_rng(0), [], [theme.split() for theme in THEMES.values()]
    words += [[f"{theme}{word}x" for word in "abcd"] for theme in "abcdefghijklmnopqrst"]  # so that 20 topics exist
    for number in range(300):
        shares = rng.dirichlet([0.2] * 4 + [0.04] * 20)
        body = " ".join(rng.choice(words[theme]) for theme in rng.choice(24, 20, p=shares))
        body += f" {EVERYWHERE}"
        about = {"hotel": "ABC"[number % 3], "date": f"20{10 + number % 9}-05-01", "age": 20 + number % 40}
        about |= {"region": "NS"[number % 2], "category": [*THEMES][shares[:4].argmax()]}
        rows.append({"body": body, "text": body, "stars": 4 + int(shares[2] > 0.1)} | about)
    return pd.DataFrame(rows)


def set_up(page: Path) -> dict[str, Any]:
    frame = reviews()
    for name in ("reviews", "articles", "new", "unseen", "abstracts", "test"):
        frame.to_csv(f"{name}.csv", index=False)
    frame.to_excel("reviews.xlsx", index=False)
    frame.to_json("reviews.jsonl.gz", orient="records", lines=True)
    Path("categories.tsv").write_text("".join(f"Machine learning\t{theme}\n" for theme in THEMES))
    edges = [*(("all", f"{t} words") for t in THEMES), *((f"{t} words", w) for t in THEMES for w in THEMES[t].split())]
    Path("concepts.tsv").write_text("".join(f"{parent}\t{child}\n" for parent, child in edges))
    Path("survey.csv").write_bytes((ROOT / "notebooks/survey.csv").read_bytes())
    Path("topic-names.csv").write_text("topic,name\n0,Food\n")
    corpus, texts = pt.Corpus.read("reviews.csv", "body", "stars"), frame.body.tolist()
    with open("bow.mm", "wb") as file:
        mmwrite(file, corpus.counts)
    Path("dictionary.txt").write_text("\n".join(corpus.vocabulary))
    fit = pt.fit("lda", corpus, pt.inference.Gibbs(40), num_topics=10)
    if page.name in FITS_FIRST:
        Path(FITS_FIRST[page.name]).mkdir()
        fit.save(Path(FITS_FIRST[page.name], "model.ppt"))
    sys.modules["jieba"] = types.SimpleNamespace(lcut=str.split)  # stands for any tokenizer
    names = {
        "pt": pt,
        "frame": frame,
        "corpus": corpus,
        "test": corpus[:10],
        "fit": fit,
        "labels": frame.stars.tolist(),
    }
    names |= {"texts": texts, "documents": texts, "abstracts": texts[:20], "token_lists": [*map(str.split, texts)]}
    if page.name == "contextual.md":
        np.save("embeddings.npy", names.setdefault("array", np.random.default_rng(0).normal(size=(len(texts), 16))))
    if page.name == "scale.md":
        pt.Corpus.prepare("reviews.csv", "reviews.ppc", text="body", threads=1)
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None)
        names |= {"model": pt.models.LDA(4), "address": cluster}
    bags = [list(zip(row.indices, row.data, strict=True)) for row in corpus.counts]
    return names | {
        "matrix": corpus.counts,
        "vocabulary": corpus.vocabulary,
        "dictionary": corpus.vocabulary,
        "bags": bags,
    }


def run(page: Path) -> int:
    """How many examples ran."""
    steps = []
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        lines = [shlex.split(line, comments=True) for line in code.splitlines() if line.startswith("ppl-topics ")]
        steps += [code] if language == "python" else lines
    if steps:
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            names = set_up(page)
            for step in steps:
                with contextlib.redirect_stderr(notes := io.StringIO()):
                    failed = exec(compile(step, page.name, "exec"), names) if isinstance(step, str) else main(step[1:])
                if failed:
                    sys.exit(f"{page.name}: {shlex.join(step)}\n{notes.getvalue()}")
    return len(steps)


if __name__ == "__main__":
    matplotlib.use("agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
    ]:
        began = time.perf_counter()
        if count := run(page):
            print(f"{page.name}: {count} examples in {time.perf_counter() - began:.0f} s", flush=True)
