"""The `ppl-topics` command. Commands import the library only when they run, so `--help` is instant."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache

import typer

from ppl_topics.cli import (
    commands,
    curation_commands,
    effect_commands,
    fit_commands,
    graph_commands,
    naming,
    options,
    report_commands,
    store_commands,
    supervised_commands,
    team,
    workbench_commands,
)
from ppl_topics.errors import DivergenceError, InputError, InputWarning

app = typer.Typer(help="Fit, read and score topic models.", add_completion=False, rich_markup_mode=None)
for _module in (
    fit_commands,
    commands,
    report_commands,
    naming,
    curation_commands,
    effect_commands,
    workbench_commands,
    supervised_commands,
    graph_commands,
    store_commands,
):
    for _command in _module.COMMANDS:
        app.command()(options.expanded(_command))

# typer exports BadParameter but not its base, which also covers unknown options and commands.
_UsageError: type[Exception] = typer.BadParameter.__mro__[1]
INTERRUPTED = 130  # the exit code


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit codes: 0 success, 1 the work failed, 2 a mistake in the input, 3 `diagnose --strict` failed, 130 Ctrl-C
    or SIGTERM."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks a letter must not cost the results
        sys.stdout.reconfigure(errors="backslashreplace")
    if team.is_shared() and arguments[0] != "fit":
        if team.rank():
            return 0
        print("note: processes share only `fit`, so the first one runs this command alone", file=sys.stderr)
    try:
        with _heard_if_first(), _warnings_as_notes(), ExitStack() as claims:  # on the outputs; see `destination`
            code = typer.main.get_command(app).main(arguments, "ppl-topics", standalone_mode=False, obj=claims) or 0
            if code == INTERRUPTED:
                raise KeyboardInterrupt
            sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return INTERRUPTED
    except _UsageError as error:
        return _fail(f"{error.format_message()} See ppl-topics --help.", 2)  # type: ignore[attr-defined]
    except InputError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except MemoryError:
        return _fail("out of memory; use fewer topics, or fewer words (--max-words)", 1)
    except DivergenceError as error:
        return _fail(str(error), 1)


def run() -> None:
    """`main` in a process of its own. Importing makes a million objects that live to its end, and the collector's
    passes over them would be a fifth of a small command."""
    gc.set_threshold(2000, 10, 500)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which is what a cluster's scheduler sends
    codes: list[int] = []
    atexit.register(_leave, codes)  # first, so that it runs after the libraries' own
    codes.append(main())
    for number in (signal.SIGINT, signal.SIGTERM):  # the work is over, and the exit code is to say how it went
        signal.signal(number, signal.SIG_IGN)
    sys.exit(codes[0])


def _leave(codes: list[int]) -> None:
    """Skip the unloading of torch. It is slow, and a kill during it would make a finished command look stopped."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):  # a closed pipe, or no stream at all
            stream.flush()
    if codes:
        os._exit(codes[0])


@contextmanager
def _heard_if_first() -> Iterator[None]:
    """Errors are printed outside it, since `torchrun` stops the first process as soon as another fails."""
    with ExitStack() as stack:
        for redirect in (redirect_stdout, redirect_stderr) if team.rank() else ():
            stack.enter_context(redirect(io.StringIO()))
        yield


@contextmanager
def _warnings_as_notes() -> Iterator[None]:
    """Each on one line, once, and without the line of Python that gave it."""

    @cache
    def note(text: str) -> None:
        print("note:", " ".join(text.splitlines()), file=sys.stderr)

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        yield


def _fail(message: str, code: int) -> int:
    print(
        f"error in process {team.rank()}:" if team.rank() else "error:", " ".join(message.splitlines()), file=sys.stderr
    )
    return code
