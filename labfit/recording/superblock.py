"""Getting past the mark that a live or killed writer leaves in a file's first block.

h5py has no call for this. The layout is that of superblock version 3 in the HDF5 specification.
"""

import io
import os
import struct
from pathlib import Path
from typing import Any

START = b"\x89HDF\r\n\x1a\n\x03\x08\x08"  # signature, version, sizes of offsets and lengths
BLOCK = struct.Struct("<11sB4QI")
MARGIN = 1 << 18  # more than a chunk: the last one may be indexed but only partly written
ENDLESS = 1 << 60
GUESS = 512  # HDF5 reads this much of an object's header before it knows the size
WORD = 0xFFFFFFFF


def repair(path: Path) -> None:
    """What `h5clear --status --increment` does. Only for a file that no writer has open."""
    with path.open("r+b") as file:
        block, size = file.read(BLOCK.size), file.seek(0, os.SEEK_END)
        if _is_unfinished(block, size):
            end = max(BLOCK.unpack(block)[4], size) + MARGIN
            file.truncate(end)
            file.seek(0)
            file.write(_unmarked(block, end))


class Unmarked(io.FileIO):
    """A file for h5py to read, shown as if its writer had closed it and it had no end.

    HDF5's own SWMR reader waits for ever on a damaged file, takes locks that stand in a
    writer's way, and shares its state with a writer in the same process.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.block = self.read(BLOCK.size)
        self.marked = _is_unfinished(self.block, super().seek(0, os.SEEK_END))
        if self.marked:
            self.block = _unmarked(self.block, ENDLESS)
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = (
            ENDLESS if self.marked and whence == os.SEEK_END else super().seek(offset, whence)
        )
        return self.position

    def tell(self) -> int:
        return self.position

    def readinto(self, buffer: Any) -> int:
        view, count = memoryview(buffer).cast("B"), super().readinto(buffer) or 0
        if count < len(view) and (len(view) != GUESS or not count):
            raise OSError("the file is cut short")
        head = self.block[self.position : self.position + count]
        view[: len(head)] = head
        return count


def _is_unfinished(block: bytes, size: int) -> bool:
    """Marked, or closed on a full disk, which leaves it shorter than it says."""
    if len(block) < BLOCK.size:
        return False
    start, flags, _, _, end, _, _ = BLOCK.unpack(block)
    return bool(start == START and (flags or size < end))


def _unmarked(block: bytes, end: int) -> bytes:
    start, _, base, extension, _, root, _ = BLOCK.unpack(block)
    body = BLOCK.pack(start, 0, base, extension, end, root, 0)[:-4]
    return body + checksum(body).to_bytes(4, "little")


def checksum(data: bytes) -> int:
    """Bob Jenkins's lookup3 hash, which guards HDF5's metadata."""

    def rotated(value: int, bits: int) -> int:
        return (value << bits | value >> 32 - bits) & WORD

    a = b = c = 0xDEADBEEF + len(data)
    *body, last = struct.iter_unpack("<3I", data + bytes(-len(data) % 12))
    for x, y, z in body:
        a, b, c = (a + x) & WORD, (b + y) & WORD, (c + z) & WORD
        for bits in (4, 6, 8, 16, 19, 4):
            a, b, c = b, (c + b) & WORD, ((a - c) & WORD) ^ rotated(c, bits)
    a, b, c = (a + last[0]) & WORD, (b + last[1]) & WORD, (c + last[2]) & WORD
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, ((c ^ b) - rotated(b, bits)) & WORD, a
    return int(b)
