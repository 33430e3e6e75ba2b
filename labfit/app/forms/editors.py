"""An editor for one setting, chosen by the setting's type."""

import csv
import io
import types
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from PyQt6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSizePolicy

from labfit.settings import Unit, parse_value, si

BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


class Editor(Protocol):
    def get(self) -> Any:
        """The value as a file would have it, or None to leave it out."""

    def set(self, value: Any) -> None: ...


def core(kind: Any) -> Any:
    """A type without its annotations, and without None."""
    if get_origin(kind) is Annotated:
        return core(get_args(kind)[0])
    if get_origin(kind) in (Union, types.UnionType):
        others = [each for each in get_args(kind) if each is not type(None)]
        return core(others[0]) if len(others) == 1 else kind
    return kind


def is_optional(field: FieldInfo) -> bool:
    return type(None) in get_args(field.annotation)


def unit_of(field: FieldInfo) -> Unit | None:
    parts = [*field.metadata, field.annotation]
    while parts:
        if isinstance(part := parts.pop(), Unit):
            return part
        parts += get_args(part)
    return None


def explain(field: FieldInfo) -> str:
    """The setting's description, unit and bounds."""
    unit, text = unit_of(field), " ".join((field.description or "").split()).replace("`", "")
    bounds = [
        f"{word} {si(bound, unit.symbol) if unit else f'{bound:,}'}"
        for limit in field.metadata
        for key, word in BOUNDS.items()
        if (bound := getattr(limit, key, None)) is not None
    ]
    text += f" Write the unit, as in {unit.example}." if unit else ""
    text += " Separate values with commas." * (get_origin(core(field.annotation)) is tuple)
    return (text + f" Must be {' and '.join(bounds)}." * bool(bounds)).strip()


class Text(QLineEdit):
    def __init__(self, field: FieldInfo, changed: Callable[[], None]) -> None:
        super().__init__()
        kind, unit = core(field.annotation), unit_of(field)
        self._many = get_origin(kind) is tuple
        self._verbatim = (core(get_args(kind)[0]) if self._many else kind) in (str, Path)
        self._empty: list[str] | None = [] if self._many and not is_optional(field) else None
        self.setMaxLength(1_000_000)
        self.setMinimumWidth(44)
        self.setAcceptDrops(False)  # a dropped file is for the window to open
        if field.is_required():
            self.setPlaceholderText(f"? {unit.symbol}" if unit else "required")
        elif field.default is None or self._many:
            self.setPlaceholderText("not set")
        else:
            self.setPlaceholderText(si(field.default, unit.symbol) if unit else str(field.default))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.textChanged.connect(changed)

    def get(self) -> Any:
        if not (text := self.text().strip()):
            return self._empty
        items = next(csv.reader([text], skipinitialspace=True)) if self._many else [text]
        values = [item.strip() if self._verbatim else parse_value(item) for item in items if item]
        return values if self._many else values[0]

    def set(self, value: Any) -> None:
        if isinstance(value, list):
            value = ", ".join(map(_quoted, value))
        self.setText("" if value is None else str(value))
        self.setCursorPosition(0)


def _quoted(item: object) -> str:
    csv.writer(text := io.StringIO(), lineterminator="").writerow([item])
    return text.getvalue()


class Choice(QComboBox):
    def __init__(self, field: FieldInfo, changed: Callable[[], None]) -> None:
        super().__init__()
        kind = core(field.annotation)
        self._options = [None] * is_optional(field) + list(get_args(kind) or (True, False))
        self._default = None if field.is_required() else field.default
        names = {None: "automatic", True: "yes", False: "no"}
        self.addItems([names.get(option, str(option)) for option in self._options])
        self.currentIndexChanged.connect(changed)

    def get(self) -> Any:
        return self._options[self.currentIndex()]

    def set(self, value: Any) -> None:
        value = self._default if value is None else value
        self.setCurrentIndex(self._options.index(value) if value in self._options else 0)

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # scrolling the form must not change a setting


class Switch(QCheckBox):
    def __init__(self, field: FieldInfo, changed: Callable[[], None]) -> None:
        super().__init__()
        self._default = field.default
        self.toggled.connect(changed)

    def get(self) -> bool:
        return self.isChecked()

    def set(self, value: Any) -> None:
        self.setChecked(bool(self._default if value is None else value))


def editor_for(field: FieldInfo, changed: Callable[[], None]) -> Text | Choice | Switch:
    kind = core(field.annotation)
    if field.annotation is bool:
        return Switch(field, changed)
    return (Choice if kind is bool or get_origin(kind) is Literal else Text)(field, changed)
