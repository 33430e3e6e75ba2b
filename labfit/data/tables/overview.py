"""A table's first rows and its columns' roles, to look at before training."""

from dataclasses import dataclass

from labfit.data.settings import DataSettings
from labfit.data.tables import roles, series
from labfit.data.tables.columns import open_table
from labfit.data.tables.roles import Column


@dataclass(frozen=True)
class Overview:
    columns: list[Column]
    rows: list[list[str]]


def overview(settings: DataSettings, rows: int = 8) -> Overview:
    """For the kinds `table` and `series`. A series' rows are its oldest."""
    sheet = open_table(settings.existing_path())
    if settings.kind == "series":
        ordered = series.in_order(sheet, settings, None)
        sheet, found = ordered.sheet, series.columns_of(ordered, settings)
    else:
        found = roles.assign(sheet, settings)
    head = sheet.frame.head(rows).astype(object).fillna("").to_numpy()
    cells = [[f"{x:.10g}" if isinstance(x, float) else str(x).strip() for x in row] for row in head]
    return Overview(found, cells)
