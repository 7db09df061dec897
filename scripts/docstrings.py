"""Check that every public name documents its parameters and has an example, and run the examples.

Give names (`Fit.merge`, `Fit`, `LDA`) or source files to take only those. docs/contributing.md has the convention.
"""

import contextlib
import doctest
import inspect
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
import matplotlib

import ppl_topics as pt

HOMES = (pt, pt.models, pt.inference, pt.diagnostics, pt.viz, pt.taxonomy)
WITH_METHODS = (pt.Corpus, pt.Fit, pt.Regression)  # each of their methods is a public name too
REFERENCE = Path(__file__).parents[1] / "docs/reference.md"
SLOW = 1.0  # processor seconds


def ready_names() -> dict[str, Any]:
    """What every example may take for granted: the names that the reference's opening block makes."""
    names: dict[str, Any] = {}
    exec(REFERENCE.read_text(encoding="utf-8").split("```python")[1].split("```")[0], names)
    return names


def public_names() -> Iterator[tuple[str, Any]]:
    values = {name: getattr(home, name) for home in HOMES for name in home.__all__}
    for name, value in values.items():
        if callable(value):
            yield name, value
        if value in WITH_METHODS:
            methods = inspect.getmembers(value, inspect.isroutine)
            yield from ((f"{name}.{key}", method) for key, method in methods if is_own_method(value, key))


def is_own_method(kind: type, name: str) -> bool:
    return not name.startswith("_") and inspect.isroutine(vars(kind).get(name)) and callable(getattr(kind, name))


def sections(value: Any) -> dict[str, Any]:
    parsed = griffe.Docstring(value.__doc__ or "").parse("google", warnings=False)
    return {section.kind.value: section.value for section in parsed}


def faults(value: Any, public: list[Any]) -> list[str]:
    """A class may leave its parameters to a public class that has the same constructor."""
    made = value.__init__ if inspect.isclass(value) else value
    twins = [each for each in public if inspect.isclass(each) and each.__init__ is made] or [value]
    listed = [sections(each).get(kind, []) for each in twins for kind in ("parameters", "attributes")]
    described = {item.name.lstrip("*") for items in listed for item in items}
    parameters = inspect.signature(made).parameters if inspect.isfunction(made) or inspect.ismethod(made) else {}
    missing = [name for name in parameters if name not in {"self", *described} and not name.startswith("_")]
    found, own = [f"Args lacks {', '.join(missing)}"] if missing else [], sections(value)
    if not inspect.isclass(value) and value.__annotations__.get("return") is not None and "returns" not in own:
        found.append("no Returns")
    return found + ([] if "examples" in own else ["no Examples"])


def examples_fail(name: str, value: Any, names: dict[str, Any]) -> bool:
    test = doctest.DocTestParser().get_doctest(value.__doc__ or "", names, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        failed = runner.run(test).failed
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
    if (seconds := time.process_time() - began) > SLOW:
        print(f"{name}: its examples took {seconds:.1f} s")
    return bool(failed)


def main(wanted: list[str]) -> int:
    public, files = dict(public_names()), {str(Path(each).resolve()) for each in wanted}
    chosen = {
        name: value
        for name, value in public.items()
        if not wanted or {name, name.split(".")[0]} & {*wanted} or inspect.getmodule(value).__file__ in files
    }
    if not chosen:
        sys.exit(f"no public name matches {' '.join(wanted)}")
    names, failures = ready_names(), 0
    for name, value in chosen.items():
        if found := faults(value, [*public.values()]):
            print(f"{name}: {'; '.join(found)}")
        failures += examples_fail(name, value, names) or bool(found)
    print(f"{len(chosen) - failures} of {len(chosen)} docstrings are in order")
    return int(failures > 0)


if __name__ == "__main__":
    matplotlib.use("agg")
    sys.exit(main(sys.argv[1:]))
