import pytest


@pytest.fixture
def save(tmp_path):
    """Write text to a file, with its line ends as they are."""

    def write(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding, newline="")
        return path

    return write
