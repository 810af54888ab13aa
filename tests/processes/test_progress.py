import io

from preflight.processes import progress


def test_a_log_gets_plain_lines(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    with progress.Progress("reading", 4_000_000) as shown:
        shown.advance(1_000_000)
    assert capsys.readouterr() == ("", "reading: 1.0 MB of 4.0 MB (25%)\n")


def test_a_terminal_gets_a_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    clock = iter(range(99))
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    with progress.Progress("reading", 4_000_000) as shown:
        shown.advance(1_000_000)
    assert "25%" in terminal.getvalue()
    assert "1.00M/4.00M" in terminal.getvalue()
