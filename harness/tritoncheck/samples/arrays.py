"""Reads NumPy's `.npy` and `.npz` files, and never a pickle."""

import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from tritoncheck.support.errors import BadInput
from tritoncheck.support.sample_files import MOST_FILE_BYTES


def is_npy(file: Path, head: bytes) -> bool:
    return file.suffix.lower() == ".npy" or head.startswith(np.lib.format.MAGIC_PREFIX)


def is_npz(file: Path, head: bytes) -> bool:
    return file.suffix.lower() == ".npz" or (head.startswith(b"PK\3\4") and _first_name_in_zip(head).endswith(b".npy"))


def read_npy(file: Path) -> Any:
    with file.open("rb") as opened:
        return _array(opened, "it")


def read_npz(file: Path) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_FILE_BYTES:
            raise BadInput(f"it holds more than {MOST_FILE_BYTES >> 20} MiB.")
        arrays = {}
        for member in archive.namelist():
            name = member.removesuffix(".npy")
            with archive.open(member) as opened:
                arrays[name] = _array(opened, name)
        return arrays


def _array(opened: IO[bytes], name: str) -> Any:
    try:
        return np.lib.format.read_array(opened, allow_pickle=False)
    except (ValueError, zlib.error) as error:  # which may quote the file
        is_a_pickle = "allow_pickle" in str(error)
        why = "it holds Python objects. Save text with dtype=str" if is_a_pickle else "it is no whole NumPy array"
        raise BadInput(f"{name} cannot be read: {why}.") from None


def _first_name_in_zip(head: bytes) -> bytes:
    return head[30 : 30 + int.from_bytes(head[26:28], "little")]
