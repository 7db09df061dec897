"""The saved format: one safetensors file of arrays, with a JSON description in its header. Nothing is pickled."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

from ppl_topics.errors import InputError

FORMAT = "ppl-topics model"
VERSION = 1


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    path = path.resolve()  # write through a symbolic link, not over it
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON data, with its arrays moved into `arrays`. Raises TypeError for anything else."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[name := str(len(arrays))] = np.asarray(value, order="C")
        return {"array": name}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: pack(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [pack(item, arrays) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def _unpack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    return arrays[value["array"]] if "array" in value else {k: _unpack(v, arrays) for k, v in value["dict"].items()}


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(path: Path, content: dict[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    description = json.dumps(pack(content, arrays))
    header = {"format": FORMAT, "version": str(VERSION), "content": description}
    data = safetensors.numpy.save(arrays, header | {"sha256": _checksum(description, arrays)})
    with replacing(path) as file:
        file.write(data)


def read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a saved model" if path.is_dir() else f"{path} does not exist")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            if header.get("format") != FORMAT or not header.get("version", "").isdecimal():
                raise InputError(f"{path} is damaged, or is not a saved ppl_topics model")
            if int(header["version"]) > VERSION:
                raise InputError(
                    f"{path} was saved by a newer ppl_topics (format {header['version']}; this one reads up to "
                    f"{VERSION}): upgrade to open it"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a mapping)
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a saved ppl_topics model ({error})") from error
    if int(header["version"]) < 1 or header.get("sha256") != _checksum(header.get("content", ""), arrays):
        raise InputError(f"{path} is damaged: its checksum does not match its content")
    return _unpack(json.loads(header["content"]), arrays)
