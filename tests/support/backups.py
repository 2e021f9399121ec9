"""Taking backups cheaply, and seeing that a folder did not change."""

import pytest

from automaton.features.backup import age
from tests.support.owner import Owner

PASSPHRASE = "correct horse"


@pytest.fixture
def file(tmp_path, monkeypatch):
    """Where a backup goes."""
    monkeypatch.setenv("AUTOMATON_PASSPHRASE", PASSPHRASE)
    monkeypatch.setattr(age, "WORK_FACTOR", 4)
    return tmp_path / "ada.age"


@pytest.fixture
def heir(owner, tmp_path, closing):
    """The same owner on another machine, with no agent yet."""
    return closing(Owner(tmp_path / "elsewhere" / "home", owner.provider, owner.clock))


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }
