import time

from corefit.cli import progress


def test_a_pipe_gets_no_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    with progress.progress("Placing pods", 2) as tick:
        tick()
        time.sleep(0.1)
    assert capsys.readouterr() == ("", "")
