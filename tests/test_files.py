import os

import pytest

from labfit.errors import LabFitError
from labfit.files import replacing


def test_a_failed_save_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "rig.toml").write_text("old")
    with pytest.raises(LabFitError, match="No space left"), replacing(path) as draft:
        draft.write_text("ne")
        raise OSError(28, "full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_a_saved_file_keeps_its_link_and_its_permissions(tmp_path):
    (shared := tmp_path / "shared.toml").write_text("old")
    shared.chmod(0o660)
    (link := tmp_path / "rig.toml").symlink_to(shared)
    with replacing(link) as draft:
        draft.write_text("new")
    assert link.is_symlink() and shared.read_text() == "new"
    assert shared.stat().st_mode & 0o777 == 0o660
