import pytest

from fastcluster_jit.cli import main


@pytest.fixture
def command_line(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and returns its status and both outputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
