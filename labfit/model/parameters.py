"""Every number in a model has a dotted name, such as "detector.poles.0.time"."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

T = TypeVar("T")


def named(whole: Any, prefix: str = "") -> Iterator[tuple[str, float]]:
    """The floats in nested dataclasses and tuples."""
    if isinstance(whole, float):
        yield prefix[:-1], whole
    elif isinstance(whole, tuple):
        for index, part in enumerate(whole):
            yield from named(part, f"{prefix}{index}.")
    elif is_dataclass(whole):
        for field in fields(whole):
            yield from named(getattr(whole, field.name), f"{prefix}{field.name}.")


def part(whole: Any, name: str) -> Any:
    for key in name.split("."):
        whole = whole[int(key)] if isinstance(whole, tuple) else getattr(whole, key)
    return whole


def changed(whole: T, changes: Mapping[str, Any]) -> T:
    """A copy with the named numbers, or whole blocks, replaced."""
    nested: dict[str, dict[str, Any]] = {}
    new: dict[str, Any] = {}
    for name, value in changes.items():
        key, dot, rest = name.partition(".")
        if dot:
            nested.setdefault(key, {})[rest] = value
        else:
            new[key] = value
    for key, inner in nested.items():
        new[key] = changed(new[key] if key in new else part(whole, key), inner)
    copy: Any = whole
    if isinstance(copy, tuple):
        copy = tuple(new.get(str(index), old) for index, old in enumerate(copy))
    else:
        copy = replace(copy, **new)
    result: T = copy
    return result
