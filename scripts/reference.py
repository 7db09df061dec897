"""Write docs/reference.md and the table in docs/models.md from the code. With --check, fail if they are out of date."""

import inspect
import re
import sys
import warnings
from pathlib import Path

import ppl_topics as pt
from ppl_topics import catalog, inference

DOCS = Path(__file__).parents[1] / "docs"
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


def signature(name: str, value: object) -> str:
    """Without the annotations, which the source has."""
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(value).parameters.values()]
    shown = str(inspect.Signature([each for each in parameters if each.name != "self"]))
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", shown)


def summary(value: object) -> str:
    """The first paragraph of its own docstring, or of its module's if it has none."""
    text = vars(value).get("__doc__") if inspect.isclass(value) else value.__doc__
    if inspect.isclass(value) and (not text or text.startswith(f"{value.__name__}(")):
        text = inspect.getmodule(value).__doc__
    return " ".join(inspect.cleandoc(text or "").split("\n\n")[0].split()).replace("|", "\\|")


def rows(members: dict[str, object]) -> list[str]:
    lines = ["| Name | |", "|---|---|"]
    for name, value in members.items():
        if (
            isinstance(value, property)
            or hasattr(value, "attrname")
            or (inspect.isclass(value) and issubclass(value, BaseException | pt.Corpus | pt.Fit))
        ):
            lines.append(f"| `{name}` | {summary(value)} |")
        elif callable(value):
            made = value.__init__ if inspect.isclass(value) and value.__init__ is not object.__init__ else value
            lines.append(f"| `{signature(name, made)}` | {summary(value)} |")
    return lines


def reference() -> str:
    lines = ["# Reference", "", "Every public name, from `scripts/reference.py`. `help()` on one has the details."]
    for title in ("pt", "pt.Corpus", "pt.Fit", "pt.models", "pt.inference", "pt.diagnostics", "pt.viz", "pt.taxonomy"):
        home = pt if title == "pt" else getattr(pt, title[3:])
        names = getattr(home, "__all__", None) or [name for name in vars(home) if not name.startswith("_")]
        members = {name: getattr(home, name) for name in sorted(names, key=str.lower)}
        lines += ["", f"## `{title}`", "", *rows(members)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    models = (DOCS / "models.md").read_text(encoding="utf-8")
    before, after = models.split("<!-- table -->")[0], models.split("<!-- end -->")[1]
    pages = {"reference.md": reference(), "models.md": f"{before}<!-- table -->\n{engine_table()}\n<!-- end -->{after}"}
    for name, text in pages.items():
        if "--check" not in sys.argv:
            (DOCS / name).write_text(text, encoding="utf-8")
        elif (DOCS / name).read_text(encoding="utf-8") != text:
            sys.exit(f"docs/{name} is out of date: run python scripts/reference.py")
