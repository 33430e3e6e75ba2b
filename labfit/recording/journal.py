"""Names, tags and notes that are kept beside a file, in `FILE.notes.json`.

Those of a calibration or a measurement stay there. A run's wait there only while it is being
written, and then move into its log.
"""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from labfit.errors import LabFitError
from labfit.files import replacing
from labfit.recording.access import is_live, sole_writer
from labfit.recording.label import LogLine
from labfit.recording.run import Run
from labfit.recording.writer import appending

LINES = TypeAdapter(list[LogLine])


def journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.notes.json")


def read_journal(path: Path) -> list[LogLine]:
    try:
        return LINES.validate_json(journal_of(path).read_bytes())
    except FileNotFoundError:
        return []
    except ValidationError:
        raise LabFitError(f"{journal_of(path)} is damaged. Correct it, or move it away.") from None


def write_journal(path: Path, kind: str, text: str) -> None:
    lines = [*read_journal(path), LogLine(datetime.now().astimezone(), kind, text)]
    with replacing(journal_of(path)) as draft:
        draft.write_bytes(LINES.dump_json(lines, indent=1))


def move_into(run: Run) -> None:
    """If the run can be written to now. Otherwise its lines stay where they are."""
    if not (lines := read_journal(run.path)) or is_live(run.path):
        return
    there = {(line.kind, line.text, round(line.time.timestamp(), 2)) for line in run.log()}
    with suppress(LabFitError), sole_writer(run.path):
        with appending(run.path) as writer:
            for line in lines:  # a kill may have come before the journal was removed
                if (line.kind, line.text, round(line.time.timestamp(), 2)) not in there:
                    writer.log(line.kind, line.text, line.time)
        journal_of(run.path).unlink()
