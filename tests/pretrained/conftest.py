import pytest
from stand_ins import standing_in


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with standing_in(tmp_path) as made:
        yield made
