"""An editor for one setting, chosen by the setting's type.

Each has `set`, and `get`, which gives the value as a file would have it, or None to leave it out.
"""

import csv
import io
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from PyQt6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSizePolicy

from labfit.settings import Settings, Unit, parse_value, readable, si

BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


def core(kind: Any) -> Any:
    """A type without its annotations, and without None."""
    if get_origin(kind) is Annotated:
        return core(get_args(kind)[0])
    if get_origin(kind) in (Union, types.UnionType):
        others = [each for each in get_args(kind) if each is not type(None)]
        return core(others[0]) if len(others) == 1 else kind
    return kind


def is_table(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Settings)


def item_of(field: FieldInfo) -> Any:
    """The settings of each entry, if the field is a list or a dictionary of tables."""
    return next(filter(is_table, get_args(core(field.annotation))), None)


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
        self._given: tuple[str, Any] = "", None  # what is shown may be rounded
        self.setMaxLength(1_000_000)
        self.setMinimumWidth(44)
        self.setAcceptDrops(False)  # a dropped file is for the window to open
        if field.is_required():
            self.setPlaceholderText(f"? {unit.symbol}" if unit else "required")
        elif field.default is None or self._many:
            self.setPlaceholderText("automatic" if field.default is None else "none")
        else:
            self.setPlaceholderText(
                si(field.default, unit.symbol) if unit else readable(field.default)
            )
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.textChanged.connect(changed)

    def get(self) -> Any:
        if not (text := self.text().strip()):
            return self._empty
        if text == self._given[0]:
            return self._given[1]
        items = next(csv.reader([text], skipinitialspace=True)) if self._many else [text]
        values = [item.strip() if self._verbatim else parse_value(item) for item in items if item]
        return values if self._many else values[0]

    def set(self, value: Any) -> None:
        show = str if self._verbatim else readable
        text = ", ".join(map(_quoted, map(show, value))) if isinstance(value, list) else show(value)
        self._given = text, value
        self.setText("" if value is None else text)
        self.setCursorPosition(0)


def _quoted(item: object) -> str:
    csv.writer(text := io.StringIO(), lineterminator="").writerow([item])
    return text.getvalue()


class Choice(QComboBox):
    """Of a type's own options, or of texts that are offered. `words` replace some of them."""

    def __init__(
        self, field: FieldInfo, changed: Callable[[], None], words: Mapping[str, str] = {}
    ) -> None:
        super().__init__()
        kind = core(field.annotation)
        self._own = [None] * is_optional(field) + list(
            get_args(kind) or [True, False] * (kind is bool)
        )
        self._default = None if field.is_required() else field.default
        self._words: dict[Any, str] = {None: "automatic", True: "yes", False: "no", **words}
        self._options: list[Any] = []
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(60)
        self._list(self._own)
        self.currentIndexChanged.connect(changed)

    def offer(self, texts: Sequence[str]) -> None:
        """The present choice stays, whether it is among them or not."""
        self._list([*self._own, *texts, self.get()])

    def get(self) -> Any:
        return self._options[self.currentIndex()] if self._options else None

    def set(self, value: Any) -> None:
        value = self._default if value is None else value
        if value is not None and value not in self._options:
            self._list([*self._options, value])
        self.setCurrentIndex(0 if value is None else self._options.index(value))

    def _list(self, options: list[Any]) -> None:
        chosen, blocked = self.get(), self.blockSignals(True)
        self._options = list(dict.fromkeys(options))
        self.clear()
        self.addItems([self._words.get(option, str(option)) for option in self._options])
        self.setCurrentIndex(self._options.index(chosen) if chosen in self._options else 0)
        self.blockSignals(blocked)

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
