"""Write the table in docs/models.md by trying every model with every engine. With --check, fail if it is stale."""

import sys
import warnings
from pathlib import Path

import ppl_topics as pt
from ppl_topics import catalog, inference

PAGE = Path(__file__).parents[1] / "docs/models.md"
BRIEF = {
    "gibbs": inference.Gibbs(1, start="random"),
    "svi": inference.SVI(1, start="random"),
    "nuts": inference.NUTS(1, warmup=0, chains=1, max_tree_depth=1),
    "hybrid": inference.Hybrid(1, start="random"),
    "anchors": inference.AnchorWords(),
}
COLUMNS = {"dmr": {"prevalence": "~ group"}, "dtm": {"time": "group"}, "author-topic": {"authors": "group"}}


def engine_table() -> str:
    corpus, truth = pt.simulate(pt.models.LDA(2, 0.5, 0.5), 20, 20, 8)
    corpus = corpus.with_data(truth["doc_topic"][:, 0] > 0.5).with_columns({"group": [0, 1] * 10})
    corpus = corpus.with_data(embeddings=truth["doc_topic"])
    tree = [("all", "a"), ("all", "b"), *(("ab"[i % 2], word) for i, word in enumerate(corpus.vocabulary))]
    kinds = [kind.__name__ for kind in catalog.ENGINES.values()]
    lines = [f"| Name | Model | {' | '.join(kinds)} |", "|---" * (2 + len(kinds)) + "|"]
    for name, entry in catalog.CATALOG.items():
        guided = getattr(entry.model, "default_penalty", "none") != "none"
        settings = {"taxonomy": tree} if guided else {"num_topics": [2, 2] if entry.layered else 2}
        marks = []
        for key, kind in catalog.ENGINES.items():
            try:
                with warnings.catch_warnings(action="ignore", category=pt.InputWarning):
                    pt.fit(name, corpus, BRIEF[key], threads=1, **settings | COLUMNS.get(name, {}))
                marks.append("●" if kind is entry.engine else "○")
            except pt.InputError:
                marks.append("")
        lines.append(f"| `{name}` | `{entry.model.__name__}` | {' | '.join(marks)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    old = PAGE.read_text(encoding="utf-8")
    before, after = old.split("<!-- table -->")[0], old.split("<!-- end -->")[1]
    new = f"{before}<!-- table -->\n\n{engine_table()}\n\n<!-- end -->{after}"
    if "--check" not in sys.argv:
        PAGE.write_text(new, encoding="utf-8")
    elif new != old:
        sys.exit("docs/models.md is out of date: run python scripts/model_table.py")
