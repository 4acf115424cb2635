import os

import pytest

from songbox.store.database import writer as database_writer
from songbox.store.song import writer as song_writer


@pytest.fixture(autouse=True)
def quick_writers(monkeypatch):
    for module in (database_writer, song_writer):
        monkeypatch.setattr(module, "WRITE_INTERVAL_S", 0.02)


@pytest.fixture
def group_umask():
    usual = os.umask(0o002)
    yield
    os.umask(usual)
