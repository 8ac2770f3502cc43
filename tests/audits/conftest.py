import pytest

from a3c.audits import playing


@pytest.fixture(autouse=True)
def _less_random_play(monkeypatch):
    monkeypatch.setattr(playing, "RANDOM_STEPS", 1000)
