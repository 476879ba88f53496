import pytest

from kerasgx import cli


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs in a new folder, and returns all that was printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert cli.run(line.split()) == status
        return capsys.readouterr()

    return run
