"""Write docs/settings.md from the settings' own declarations: python docs/settings.py"""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from labfit.measurements.run import KINDS
from labfit.rig.settings import RigSettings
from labfit.settings import Settings, as_typed
from labfit.training.recipe import Recipe

HEAD = """# Settings

Every key of a [recipe](recipes.md), a [rig file](rig.md) and a [measurement](measurements.md).
`python docs/settings.py` writes this page from the declarations that also drive validation,
`--set` and the app's forms.
"""
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def parts(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from parts(argument)


def tables(model, path):
    rows, inner = [], []
    for name, field in model.model_fields.items():
        kinds = list(parts(field.annotation))
        if nested := [k for k in kinds if isinstance(k, type) and issubclass(k, Settings)]:
            suffix = {dict: ".NAME", tuple: ".N"}.get(get_origin(field.annotation), "")
            inner += tables(nested[0], f"{path}.{name}{suffix}".lstrip("."))
            continue
        allowed = [f"`{v}`" for k in kinds if get_origin(k) is Literal for v in get_args(k)]
        allowed += [
            f"{sign} {getattr(bound, key):g}"
            for bound in field.metadata
            for key, sign in BOUNDS.items()
            if hasattr(bound, key)
        ]
        written = model.model_construct().model_dump(mode="json", include={name}, warnings=False)
        default = "" if written.get(name) is None else f"`{as_typed(written[name])}`"
        meaning = re.sub(r"\s+", " ", field.description or "").replace("|", r"\|")
        default = "required" if field.is_required() else default
        rows.append(f"| `{name}` | {default} | {', '.join(allowed)} | {meaning} |")
    title = f"### `{path}`" if path else "### Top level"
    about = [re.sub(r"\s+", " ", model.__doc__), ""] if model.__doc__ else []
    return [
        "",
        title,
        "",
        *about,
        "| Key | Default | Allowed | Meaning |",
        "|---|---|---|---|",
        *rows,
        *inner,
    ]


def page():
    lines = [HEAD, "## Recipe", *tables(Recipe, ""), "", "## Rig file", *tables(RigSettings, "")]
    lines += ["", "## Measurements"]
    lines += [line for name, kind in KINDS.items() for line in tables(kind.settings, name)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
