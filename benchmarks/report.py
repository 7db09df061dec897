"""The report's size and speed with 500 topics, 50,000 words, 100,000 documents and 50 columns, all random.

python -m benchmarks.report
"""

import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from scipy import sparse

import ppl_topics as pt

TOPICS, WORDS, DOCUMENTS, LENGTH = 500, 50_000, 100_000, 80
# An event on a control, and the frame after it.
ACT = """async ([id, value, event]) => {
    const control = document.querySelector(id);
    if (value !== null) control.value = value;
    control.dispatchEvent(new Event(event));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
}"""
ACTIONS = {
    "search that every topic matches": ["#search", "с", "input"],
    "choose a topic": ["#list > div:last-child", None, "click"],
    "move λ": ["#relevance", "0.2", "input"],
    "type a name": ["#name", "name", "input"],
    "chart all topics over time": ["button.more", None, "click"],
    "change the column": ["#column", "9", "change"],
}


def inputs() -> tuple[pt.Fit, pt.Corpus, np.ndarray]:
    rng = np.random.default_rng(0)
    words = np.array([f"слово{i}" for i in range(WORDS)], object)
    tokens = (WORDS ** rng.random((DOCUMENTS, LENGTH))).astype(int)  # by Zipf's law, so that topics have examples
    counts = sparse.csr_matrix((np.ones(tokens.size, int), tokens.ravel(), np.arange(DOCUMENTS + 1) * LENGTH))
    times = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(10**8, size=DOCUMENTS), "s")
    columns = {"when": times.strftime("%d/%m/%Y %H:%M").to_numpy(object), "price": rng.lognormal(size=DOCUMENTS)}
    columns |= {f"column {i}": words[rng.integers(3 + i, size=DOCUMENTS)] for i in range(48)}
    texts = np.array([" ".join(words[row]) for row in tokens], object)
    corpus = replace(pt.Corpus.from_counts(counts, words), texts=texts, columns=columns)
    fit = pt.from_topics(rng.gamma(0.03, size=(TOPICS, WORDS)) / np.arange(10, WORDS + 10) + 1e-9, words)
    weights = np.square(rng.standard_exponential((DOCUMENTS, TOPICS)))
    return fit, corpus, weights / weights.sum(1, keepdims=True)


def main() -> None:
    fit, corpus, proportions = inputs()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        start = time.process_time()
        path = pt.report(fit, Path(folder) / "report.html", corpus, proportions=proportions, threads=1)
        print(f"written in {time.process_time() - start:.1f} s: {path.stat().st_size / 1e6:.1f} MB")
        chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page()
        page.goto(path.as_uri())
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def spent() -> float:
            """Processor seconds of the page's main thread."""
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

        start = spent()
        page.reload()
        print(f"opened in {spent() - start:.2f} s")
        for name, action in ACTIONS.items():
            start = spent()
            page.evaluate(ACT, action)
            print(f"{name}: {1000 * (spent() - start):.0f} ms")


if __name__ == "__main__":
    main()
