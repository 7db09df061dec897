"""The saved format: one safetensors file of arrays, with a JSON description in its header. Nothing is pickled."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from ppl_topics.compute.atomic import replacing
from ppl_topics.errors import InputError


class Format(NamedTuple):
    name: str
    version: int
    noun: str


MODEL = Format("ppl-topics model", 2, "saved model")
#: What Python raises when the parts of a file are not of the types and shapes that they should be.
MISFITS = ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError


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


def unpack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    return arrays[value["array"]] if "array" in value else {k: unpack(v, arrays) for k, v in value["dict"].items()}


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(path: Path, content: dict[str, Any], kind: Format = MODEL) -> None:
    arrays: dict[str, np.ndarray] = {}
    description = json.dumps(pack(content, arrays))
    header = {"format": kind.name, "version": str(kind.version), "content": description}
    try:
        data = safetensors.numpy.save(arrays, header | {"sha256": _checksum(description, arrays)})
    except safetensors.SafetensorError as error:  # a type that it lacks, or over 100 MB of description
        raise TypeError(f"this cannot be saved: {error}") from error
    with replacing(path) as file:
        file.write(data)


def read(path: Path, kind: Format = MODEL) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a {kind.noun}" if path.is_dir() else f"{path} does not exist")
    foreign = f"{path} is damaged, or is not a {kind.noun} of ppl_topics"
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            name, version = header.get("format", ""), header.get("version", "")
            if name != kind.name or not version.isdecimal() or len(version) > 9:
                other = name != kind.name and name in ("ppl-topics model", "ppl-topics checkpoint")
                raise InputError(f"{path} is a {name}, not a {kind.noun}" if other else foreign)
            if int(version) > kind.version:
                raise InputError(
                    f"{path} was saved by a newer ppl_topics (format {version}; this one reads up to "
                    f"{kind.version}): upgrade to open it"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a mapping)
        if int(version) < 1 or header.get("sha256") != _checksum(header.get("content", ""), arrays):
            raise InputError(f"{path} is damaged: its checksum does not match its content")
        return dict(unpack(json.loads(header["content"]), arrays))
    except InputError:
        raise
    except (safetensors.SafetensorError, *MISFITS) as error:
        raise InputError(f"{foreign} ({error})") from error
