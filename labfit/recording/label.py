"""What an operator has written about a record: its name, its tags and their notes."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

OPERATORS = ("name", "tags", "note", "edit")  # kinds of line. An edit is "NUMBER new text".


@dataclass(frozen=True)
class LogLine:
    time: datetime
    kind: str  # "notice", "warning", "error", or one of OPERATORS
    text: str


@dataclass
class Label:
    name: str = ""
    tags: tuple[str, ...] = ()
    notes: dict[int, LogLine] = field(default_factory=dict)  # by their number, from 0

    @classmethod
    def of(cls, lines: Iterable[LogLine]) -> Self:
        """Lines are only ever added, so that each earlier wording stays on record."""
        label, count = cls(), 0
        for line in lines:
            if line.kind == "name":
                label.name = line.text
            elif line.kind == "tags":
                label.tags = tuple(
                    dict.fromkeys(filter(None, map(str.strip, line.text.split(","))))
                )
            elif line.kind == "note":
                label.notes[count], count = line, count + 1
            elif line.kind == "edit":
                number, _, text = line.text.partition(" ")
                if note := label.notes.get(int(number)):
                    label.notes[int(number)] = replace(note, text=text)
        label.notes = {number: note for number, note in label.notes.items() if note.text}
        return label
