"""The `.npz` file of a saved network: arrays, a JSON header and a format version. No pickle."""

import json
import zipfile
import zlib
from pathlib import Path

import numpy as np

from autograd_mini.toolkit import write_atomically

from .limits import require_memory

FORMAT = "autograd-mini network"
VERSION = 1


def write(path: str | Path, header: dict, arrays: dict[str, np.ndarray]) -> None:
    marks = {"format": FORMAT, "version": VERSION, "header": json.dumps(header)}
    with write_atomically(path) as file:
        np.savez(file, **marks, **arrays)  # type: ignore[arg-type]


def read(path: str | Path) -> tuple[dict, dict[str, np.ndarray]]:
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a saved network: it is not an .npz file")
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                is_ours = "format" in archive and str(archive["format"]) == FORMAT
                version = int(archive["version"]) if is_ours else None
                if version == VERSION:
                    entries = zipfile.ZipFile(file).infolist()
                    require_memory(sum(entry.file_size for entry in entries), "its arrays")
                    marks = ("format", "version", "header")
                    arrays = {name: archive[name] for name in archive if name not in marks}
                    return json.loads(str(archive["header"])), arrays
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, MemoryError, OSError,
                RuntimeError, TypeError, ValueError) as error:  # fmt: skip
            raise ValueError(f"{path} is cut short, damaged or too large: {error}") from None
    if version is None:
        raise ValueError(f"{path} is not a saved network: it is an .npz file of something else")
    raise ValueError(
        f"{path} has format version {version}, and this release reads version {VERSION}: "
        "a newer file needs a newer autograd-mini"
    )
