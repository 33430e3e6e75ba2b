"""Checkpoints take turns in two slots, so the file does not grow and one is always whole."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
SLOTS = ("even", "odd")


def create_slots(group: h5py.Group, arrays: Arrays, state: Mapping[str, Any]) -> None:
    for number, name in enumerate(SLOTS):
        slot = group.create_group(name)
        slot["number"], slot["crc32"] = np.int64(0), np.uint32(0)
        slot.create_dataset("state", (0,), "u1", maxshape=(None,), chunks=(4096,))
        slot.create_group("arrays").update(arrays)
        write_checkpoint(group, number, arrays, state)


def write_checkpoint(
    group: h5py.Group, number: int, arrays: Arrays, state: Mapping[str, Any]
) -> None:
    slot = group[SLOTS[number % 2]]
    stored = {}
    for name, dataset in _datasets(slot).items():
        stored[name] = np.asarray(arrays[name], dataset.dtype, order="C").reshape(dataset.shape)
        dataset[...] = stored[name]
    text = json.dumps(state).encode().ljust(len(slot["state"]))  # shrinking would leak chunks
    slot["state"].resize((len(text),))
    slot["state"][:] = np.frombuffer(text, "u1")
    group.file.flush()
    slot["crc32"][()] = _checksum(text, stored)
    slot["number"][()] = number


def read_checkpoint(entry: h5py.Group) -> tuple[int, Arrays, dict[str, Any]]:
    """The newest checkpoint that is whole, and its number."""
    for slot in sorted(entry["checkpoints"].values(), key=lambda slot: -slot["number"][()]):
        number, text = int(slot["number"][()]), slot["state"][:].tobytes()
        arrays = {name: dataset[...] for name, dataset in _datasets(slot).items()}
        if _checksum(text, arrays) == slot["crc32"][()]:
            return number, arrays, json.loads(text)
    raise OSError("both checkpoints are damaged")


def _datasets(slot: h5py.Group) -> dict[str, h5py.Dataset]:
    found: dict[str, Any] = {}
    slot["arrays"].visititems(found.__setitem__)
    return {name: found[name] for name in sorted(found) if isinstance(found[name], h5py.Dataset)}


def _checksum(state: bytes, arrays: Arrays) -> int:
    value = zlib.crc32(state)
    for array in arrays.values():
        value = zlib.crc32(array.reshape(-1).data, value)
    return value
