"""A command's training, so that Ctrl-C or a crash loses nothing and the same command goes on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from typer import Context

from ppl_topics.cli import destination, output, team
from ppl_topics.cli.options import MODEL_FILE
from ppl_topics.errors import DivergenceError, InputError, Interrupted
from ppl_topics.inference import Checkpoint
from ppl_topics.results import storage

CHECKPOINT_FILE, _BESIDE, _LAST_GOOD = "checkpoint.ppk", "unfinished.ppt", "last-good.ppt"


def claim(context: Context, out: Path, names: Sequence[str], overwrite: bool) -> destination.Destination:
    """A checkpoint shows that its fit may write here. Any other fit is refused when it reads that."""
    overwrite = overwrite or (out / CHECKPOINT_FILE).exists()
    return destination.claim_folder(context, out, names, overwrite, (CHECKPOINT_FILE, _BESIDE, _LAST_GOOD))


@contextmanager
def shared(out: Path, overwrite: bool) -> Iterator[Checkpoint]:
    """`checkpointed`, for all the processes of a fit. If they stop together, the others wait while the first writes,
    since `torchrun` ends them all when one fails."""
    try:
        with nullcontext(_checkpoint(out, overwrite)) if team.rank() else checkpointed(out, overwrite) as checkpoint:
            yield checkpoint
    except (DivergenceError, Interrupted) as stop:
        if stop.fit is not None:
            with suppress(ConnectionError):
                team.processes().barrier()
        raise


@contextmanager
def checkpointed(out: Path, overwrite: bool) -> Iterator[Checkpoint]:
    """Around the training and the writing of its results: the checkpoint stays until those are on disk."""
    try:
        yield _checkpoint(out, overwrite)
    except DivergenceError as error:
        error.fit.save(kept := out / _LAST_GOOD)
        output.note(f"Wrote the last good parameters to {kept}")
        raise
    except Interrupted as stop:
        if stop.fit is None:
            output.note("Stopped before there was a result.")
        else:
            # Without a checkpoint beside it, a model.ppt would pass for the result of a finished run.
            alone = not (out / CHECKPOINT_FILE).exists() or _is_precious(out / MODEL_FILE)
            fit = replace(stop.fit, run=replace(stop.fit.run, interrupted=True))
            fit.save(kept := out / (_BESIDE if alone else MODEL_FILE))
            output.note(f"Stopped, and wrote the model so far to {kept}")
        if (out / CHECKPOINT_FILE).exists():
            output.note("Run the same command again to go on.")
        raise
    if not _is_precious(out / _BESIDE):
        (out / _BESIDE).unlink(missing_ok=True)
    (out / CHECKPOINT_FILE).unlink(missing_ok=True)


def _checkpoint(out: Path, overwrite: bool) -> Checkpoint:
    return Checkpoint(out / CHECKPOINT_FILE, keep=True, overwrite=overwrite)


def _is_precious(path: Path) -> bool:
    """Whether there is something other than an unfinished model."""
    with suppress(InputError, OSError, KeyError, TypeError):
        return not storage.read(path)["run"]["interrupted"]
    return path.exists()
