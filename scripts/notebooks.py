"""Execute the notebooks: at reduced size to check them, or with --save at full size to renew their outputs.

A notebook's solutions run after it, in the same kernel. Their output is printed with --save, and never stored.
Saving needs ipywidgets, without which importing Pyro in a notebook prints a warning.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

FOLDER = Path(__file__).resolve().parents[1] / "notebooks"
MOST_BYTES = 400_000


def execute(path: Path, save: bool) -> str | None:
    """What is wrong with the notebook, if anything. A faulty run is never saved."""
    notebook = nbformat.read(path, as_version=4)
    solutions = path.parent / "solutions" / f"{path.stem}.py"
    has_exercises = any("## Exercises" in cell.source for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(solutions.read_text(encoding="utf-8") if has_exercises else "pass"))
    with tempfile.TemporaryDirectory() as private:  # for the kernel's sockets, so that it opens no port
        client = NotebookClient(
            notebook,
            config=Config({"KernelManager": {"transport": "ipc", "ip": f"{private}/kernel"}}),
            resources={"metadata": {"path": path.parent}},
            timeout=900,
            record_timing=False,
            coalesce_streams=True,
        )
        try:
            client.execute(env=os.environ | {"PPL_TOPICS_QUICK": "0" if save else "1"})
        except CellExecutionError as error:
            return str(error)
    if not save:
        return None
    print(*(output.get("text", "") for output in notebook.cells.pop().outputs), sep="", end="")
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":
                return f"a warning would be saved, and with it this machine's paths:\n{output.text}"
    notebook.metadata.language_info = {"name": "python"}  # without the version, which would change from run to run
    text = nbformat.writes(notebook) + "\n"
    if len(text.encode()) > MOST_BYTES:
        return f"it would take {len(text.encode()):,} bytes, and the limit is {MOST_BYTES:,}"
    path.write_text(text, encoding="utf-8")
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default all")
    parser.add_argument("--save", action="store_true", help="run at full size, and write the outputs into the files")
    arguments, failed = parser.parse_args(), False
    for path in arguments.notebooks or sorted(FOLDER.glob("*.ipynb"), key=lambda path: int(path.name.split("-")[0])):
        start = time.perf_counter()
        fault = execute(path, arguments.save)
        print(f"{path.name}:", f"FAILED\n{fault}" if fault else f"ok, {time.perf_counter() - start:.0f} s", flush=True)
        failed |= fault is not None
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
