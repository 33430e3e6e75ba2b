"""Tables that only grow, and that a kill at any moment leaves whole.

A table is a group. `committed` counts its finished rows, and is advanced last. A value lies in a
column of its own or in the compound column `index`. An array of any size lies flat in a pool,
and `index` has its `NAME_start` and `NAME_shape`.
"""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

CHUNK_BYTES = {"column": 2048, "pool": 16384, "packed pool": 65536}
LINE = 120  # characters
TEXT = h5py.string_dtype(length=4 * LINE)  # SWMR allows no strings of variable length


def as_lines(text: str) -> NDArray[Any]:
    pieces = [text[i : i + LINE].encode(errors="replace") for i in range(0, len(text), LINE)]
    return np.array(pieces, TEXT)


def as_text(lines: NDArray[Any]) -> str:
    return b"".join(lines).decode()


def create_table(
    group: h5py.Group,
    columns: Mapping[str, DTypeLike],
    index: Mapping[str, DTypeLike],
    pools: Mapping[str, tuple[DTypeLike, int]],
    packed: str = "",
) -> None:
    """`pools` gives each pool's type and its arrays' rank. The `packed` one may be compressed."""

    def create(name: str, dtype: Any, kind: str, **filters: object) -> None:
        chunk = max(CHUNK_BYTES[kind] // np.dtype(dtype).itemsize, 16)
        group.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(chunk,), **filters)

    group["committed"] = np.int64(0)
    fields: list[Any] = list(index.items())
    for name, (dtype, rank) in pools.items():
        fields += [(f"{name}_start", "i8"), (f"{name}_shape", "i8", (rank,))]
        if name == packed:
            create(name, dtype, "packed pool", shuffle=True, compression="gzip", compression_opts=1)
        else:
            create(name, dtype, "pool")
    for name, dtype in {**columns, **({"index": np.dtype(fields)} if fields else {})}.items():
        create(name, dtype, "column")


def _parts(group: h5py.Group) -> tuple[list[str], list[str]]:
    """The names of the columns and of the pools."""
    fields = group["index"].dtype.names if "index" in group else ()
    pools = [name for name in group if f"{name}_shape" in fields]
    return [name for name in group if name not in (*pools, "committed")], pools


def committed(group: h5py.Group) -> int:
    """Ask this first: a reader sees a dataset as it was when it first opened it."""
    return int(group["committed"][()])


def read_columns(group: h5py.Group, start: int = 0) -> dict[str, NDArray[Any]]:
    """The committed rows from `start` on, without their arrays."""
    rows = slice(start, committed(group))
    columns = {name: group[name][rows] for name in _parts(group)[0]}
    length = min(map(len, columns.values()))  # a resuming writer may be dropping rows
    if (index := columns.pop("index", None)) is not None:
        columns |= {name: index[name] for name in index.dtype.names}
    return {
        name: values[:length].astype(str) if values.dtype.kind == "S" else values[:length]
        for name, values in columns.items()
    }


def read_rows(group: h5py.Group, rows: slice, only: str = "") -> list[dict[str, Any]]:
    """Some of the committed rows, as plain values and arrays: all of those, or `only` one."""
    numbers = range(committed(group))[rows]
    names, pools = _parts(group)
    datasets = {name: group[name] for name in names + pools}
    found = []
    for number in numbers:
        row = {name: datasets[name][number] for name in names}
        if (index := row.pop("index", None)) is not None:
            row |= {name: index[name] for name in index.dtype.names}
        row = {k: v.decode() if isinstance(v, bytes) else v.tolist() for k, v in row.items()}
        for name in [only] if only else pools:
            start, shape = row[f"{name}_start"], row[f"{name}_shape"]
            row[name] = datasets[name][start : start + math.prod(shape)].reshape(shape)
        found.append(row)
    return found


class Growing:
    """A one-dimensional dataset, through h5py's low-level calls, which are five times quicker."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.id, self.dtype, self.length = dataset.id, dataset.dtype, len(dataset)
        self.type = h5py.h5t.py_create(self.dtype)
        self.chunk, self.packed = int(dataset.chunks[0]), bool(dataset.compression)

    def resize(self, length: int) -> None:
        self.id.set_extent((length,))
        self.length = length

    def write(self, start: int, values: object) -> None:
        array = np.ascontiguousarray(values, self.dtype).reshape(-1)
        self.resize(start + array.size)
        if array.size:
            space = self.id.get_space()
            space.select_hyperslab((start,), array.shape)
            self.id.write(h5py.h5s.create_simple(array.shape), space, array, self.type)

    def append(self, values: NDArray[Any], compress: bool) -> int:
        """Returns where the values start."""
        if not self.packed:
            self.write(start := self.length, values)
            return start
        # Each array starts a chunk, so that no compressed chunk is ever written twice.
        start = -(-self.length // self.chunk) * self.chunk
        values = np.ascontiguousarray(values, self.dtype).reshape(-1)
        self.resize(start + values.size)
        for at in range(0, values.size, self.chunk):
            chunk = values[at : at + self.chunk]
            if chunk.size < self.chunk:
                chunk = np.concatenate([chunk, np.zeros(self.chunk - chunk.size, self.dtype)])
            if compress:
                self.id.write_direct_chunk((start + at,), _deflated(chunk))
            else:  # HDF5 notes for each chunk which filters it has skipped
                self.id.write_direct_chunk((start + at,), chunk, filter_mask=0b11)
        return start


def _deflated(chunk: NDArray[Any]) -> bytes:
    """HDF5's shuffle and deflate filters. Noise has no repeats that are worth a search."""
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return packer.compress(chunk.view("u1").reshape(chunk.size, -1).T.tobytes()) + packer.flush()


class Table:
    """The writer's end of a table."""

    def __init__(self, group: h5py.Group) -> None:
        self.group, self.file, self.counter = group, group.file.id, group["committed"].id
        self.columns, self.pools = ({n: Growing(group[n]) for n in part} for part in _parts(group))
        self.rows = committed(group)

    def append(self, row: Mapping[str, Any], compress: bool = False) -> None:
        """A value that the table has no place for is left out; a missing array is empty."""
        values = dict(row)
        for name, pool in self.pools.items():
            given = name in row
            values[f"{name}_start"] = pool.append(row[name], compress) if given else 0
            values[f"{name}_shape"] = row[name].shape if given else 0
        for name, column in self.columns.items():
            fields = column.dtype.names
            column.write(self.rows, tuple(values[f] for f in fields) if fields else values[name])
        h5py.h5f.flush(self.file)
        self._commit(self.rows + 1)

    def cut(self, rows: int) -> None:
        """Keep the first rows only."""
        self._commit(rows)
        for column in self.columns.values():
            column.resize(rows)

    def _commit(self, rows: int) -> None:
        self.counter.write(h5py.h5s.ALL, h5py.h5s.ALL, np.array(rows, np.int64))
        self.rows = rows
