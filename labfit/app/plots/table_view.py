"""A user's table as LabFit reads it: each column's kind and role, and the first rows."""

from PyQt6.QtWidgets import QWidget

from labfit.app.widgets import Table, column, split
from labfit.data.settings import DataSettings
from labfit.data.tables.overview import Overview, overview
from labfit.errors import LabFitError

HINT = "Press Load data to see a table of your own here."
MOST_COLUMNS = 200  # in view


def read_table(settings: DataSettings) -> Overview:
    """A wrong column name must not hide the list from which the right one is picked."""
    try:
        return overview(settings)
    except LabFitError:
        return overview(DataSettings(kind="table", path=settings.path))


class TableView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.columns = Table(("Column", "Holds", "Role", "Why"), HINT)
        self.rows = Table((), "Its first rows")
        self.setLayout(layout := column(split("table", {self.columns: 55, self.rows: 45}, True)))
        layout.setContentsMargins(0, 4, 0, 0)
        self.show_file(None)

    def show_file(self, table: Overview | None) -> None:
        columns = table.columns if table else []
        self.columns.fill((each.name, each.kind, each.role, each.reason) for each in columns)
        self.rows.setColumnCount(len(shown := columns[:MOST_COLUMNS]))
        self.rows.setHeaderLabels([each.name for each in shown])
        self.rows.fill(row[:MOST_COLUMNS] for row in (table.rows if table else []))
