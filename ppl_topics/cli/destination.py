"""Where a command writes. One command at a time holds an --out, and its files appear together or not at all.

Beside the results, and hidden, are a lock for each of them, the folder in which they are made, and a mark that names
the command until it has ended. A kill leaves the mark behind, and the same command may then replace its own files.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import get_type_hints

from typer import Context

from ppl_topics.cli.options import MODEL_FILE
from ppl_topics.compute.atomic import beside, clear_drafts
from ppl_topics.errors import InputError


def claim(context: Context, path: Path | None, overwrite: bool, *, in_place: bool = False) -> None:
    """Hold one file until the command ends. `in_place` lets a saved model be rewritten."""
    if path is not None:
        destination = Destination(context, path.parent, [path.name], whole=False, in_place=in_place)
        context.obj.enter_context(destination.held(overwrite))


def claim_folder(
    context: Context, folder: Path, names: Sequence[str], overwrite: bool, aside: Sequence[str] = ()
) -> "Destination":
    """Hold a folder until the command ends. `names` are its results, and `aside` what it may write on the way."""
    return context.obj.enter_context(Destination(context, folder, names, aside).held(overwrite))


def is_unfinished(folder: Path) -> bool:
    """Whether a command holds this folder, or was stopped as it wrote there."""
    return beside(folder / _FOLDER, "mark").exists()


_FOLDER = "the folder"  # in place of a file's name


class Destination:
    def __init__(
        self,
        context: Context,
        folder: Path,
        names: Sequence[str],
        aside: Sequence[str] = (),
        *,
        whole: bool = True,
        in_place: bool = False,
    ) -> None:
        self.folder, self._names, self._aside, self._whole = folder, names, aside, whole
        self._out = folder if whole else folder / names[0]
        self._inputs = list(_inputs(context, in_place))
        command = context.info_name, sorted(context.params.items())
        self._command = sha256(repr(command).encode(errors="backslashreplace")).hexdigest()
        own = self._out.resolve() / _FOLDER if whole else self._out.resolve()
        self._mark, self._staging = beside(own, "mark"), beside(own, "files")
        self._locks = [beside(path, "lock") for path in dict.fromkeys([own, *((folder / n).resolve() for n in names)])]
        self._hidden = beside(folder.resolve(), "folder") if whole else None
        self._overwrite = False

    @contextmanager
    def held(self, overwrite: bool) -> Iterator["Destination"]:
        """Refuses before the work, not after it."""
        with ExitStack() as stack:
            self._check([*self._names, *self._aside], overwrite=True)
            try:
                self._lock(stack)
                again = self._mark.is_file() and self._mark.read_text() == self._command
                self._overwrite = overwrite or again
                self._check(self._names, self._overwrite)
                for name in (*self._names, *self._aside):
                    clear_drafts(self.folder / name)
                shutil.rmtree(self._staging, ignore_errors=True)
                before = self._files()
                self._mark.write_text(self._command)
            except OSError as error:
                raise InputError(f"{self._out} cannot be written: {error.strerror}") from error
            stopped = False
            try:
                yield self
            except BaseException as error:
                stopped = again or (isinstance(error, KeyboardInterrupt) and not self._files() & (before | {None}))
                raise
            finally:
                if not stopped:
                    self._mark.unlink(missing_ok=True)

    @contextmanager
    def together(self) -> Iterator[Path]:
        """A folder to write the results in. They take their places when the block ends."""
        try:
            (new := self._staging / "new").mkdir(parents=True)
            (self._staging / "old").mkdir()
            yield new
            names = sorted(os.listdir(new), key=lambda name: name == MODEL_FILE)
            self._check(names, self._overwrite)
            with self._out_of_sight(names) as folder:
                _exchange(folder, folder / self._staging.name, names)
        except OSError as error:
            if not str(error.filename).startswith(str(self._staging)):
                raise
            raise OSError(error.errno, error.strerror, str(self.folder / Path(error.filename).name)) from error
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)

    def _lock(self, stack: ExitStack) -> None:
        from filelock import FileLock, Timeout

        if self._hidden is not None:
            with suppress(OSError):  # it is there only after a kill
                self._hidden.replace(self.folder.resolve())
        for folder in reversed([self.folder, *self.folder.parents]):
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, folder)
        for path in self._locks:
            try:
                stack.enter_context(FileLock(path, blocking=False))
            except Timeout:
                raise InputError(
                    f"another command is writing to {self._out}; wait for it to end, or choose another --out"
                ) from None
            stack.callback(_remove_lock, path)

    def _check(self, names: Sequence[str], overwrite: bool) -> None:
        for path in filter(Path.exists, (self.folder / name for name in names)):
            if not path.is_file():
                kind = "a folder" if path.is_dir() else "a device or a pipe"
                raise InputError(f"{path} is {kind}, and a file is to be written there")
            if any(self._is_read(path, source) for source in self._inputs):
                advice = "choose another --out (not even --overwrite replaces an input)"
                raise InputError(f"{path} is an input of this command; {advice}")
            if not overwrite:
                raise InputError(f"{path} exists; choose another --out, or pass --overwrite")

    def _is_read(self, path: Path, source: Path) -> bool:
        """A folder of documents may have a folder of results within it."""
        if not source.is_dir():
            return path.samefile(source)
        return not self._whole and path.resolve().is_relative_to(source.resolve())

    def _files(self) -> set[tuple[int, int] | None]:
        """What tells each result from one that replaces it."""
        found = (path.stat() if path.exists() else None for path in (self.folder / name for name in self._names))
        return {status and (status.st_ino, status.st_mtime_ns) for status in found}

    @contextmanager
    def _out_of_sight(self, names: Sequence[str]) -> Iterator[Path]:
        """The folder under another name, so that one rename shows all its new files. One that also holds something
        else stays in sight, since a kill would leave that hidden; so does one that cannot move, like a mount point."""
        folder, hidden = self.folder.resolve(), self._hidden
        own = {*names, *self._aside, *(path.name for path in (self._mark, self._staging, *self._locks))}
        assert hidden is not None
        try:
            if all(path.name in own and not path.is_symlink() for path in folder.iterdir()):
                with suppress(OSError):
                    folder.rename(hidden)
            yield folder if folder.exists() else hidden
        finally:
            if not folder.exists():
                hidden.rename(folder)


def _exchange(folder: Path, staging: Path, names: Sequence[str]) -> None:
    """All the old files leave before a new one comes, so two runs never mix. A failure puts everything back."""
    places = {name: (folder / name).resolve() for name in names}  # through a symbolic link, not over it
    earlier = [name for name in reversed(names) if places[name].exists()]
    for name in earlier:
        shutil.copymode(places[name], staging / "new" / name)
    moves = [(places[name], staging / "old" / name) for name in earlier]
    moves += [(staging / "new" / name, places[name]) for name in names]
    with ExitStack() as undo:
        for source, target in moves:
            undo.callback(_move_back, source, target)
            shutil.move(source, target)
        undo.pop_all()


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        shutil.move(target, source)


def _remove_lock(path: Path) -> None:
    with suppress(OSError):  # Windows keeps an open file, and filelock then removes it
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _inputs(context: Context, in_place: bool) -> Iterator[Path]:
    """Whatever any argument but --out names, as stop words and `--set taxonomy=FILE` may; so no option is forgotten."""
    kinds = get_type_hints(context.command.callback)
    for name, given in context.params.items():
        if name == "out" or given is None or (in_place and name == "model"):
            continue
        for text in map(str, given if isinstance(given, list | tuple) else [given]):
            path = Path(os.path.expanduser(text))
            if kinds[name] in (Path, Path | None, list[Path], list[Path] | None):
                path = path / MODEL_FILE if name == "model" and path.is_dir() else path
                yield from filter(os.path.exists, [path, *_implied(path, context.params.get("format"))])
            else:
                yield from filter(os.path.isfile, [path, Path(os.path.expanduser(text.partition("=")[2]))])


def _implied(path: Path, form: str | None) -> list[Path]:
    """Counts are read with the vocabulary that lies beside them."""
    from ppl_topics.corpus.files import bags

    with suppress(InputError):
        return [bags._beside(path)] if path.is_file() and (form or bags.format_of(path)) else []
    return []
