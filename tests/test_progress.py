"""When the progress bar appears, and what it shows."""

import io
import sys
from unittest.mock import Mock

import pytest
from rich.progress import Progress
from sklearn.datasets import load_iris

from pykmeans import KMeans, progress, train_codebook
from pykmeans.estimators.observers import create_observer

IRIS = load_iris().data


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def no_display_delay(monkeypatch):
    """Makes the bar appear without its delay."""

    def create_timer(delay, function):
        return Mock(start=function)

    monkeypatch.setattr(progress.threading, "Timer", create_timer)
    monkeypatch.setenv("TERM", "xterm")


def test_verbose_fit_shows_a_bar_on_a_terminal_and_prints_its_steps_to_stdout(
    no_display_delay, monkeypatch, capsys
):
    monkeypatch.setattr(sys, "stderr", terminal := FakeTerminal())
    KMeans(3, n_init=2, random_state=0).fit(IRIS)
    assert terminal.getvalue() == ""
    KMeans(3, n_init=2, verbose=1, random_state=0).fit(IRIS)
    assert "run 2 of 2" in terminal.getvalue()
    assert "Iteration 1" in capsys.readouterr().out


def test_completed_fraction_never_decreases(monkeypatch):
    fractions = []
    monkeypatch.setattr(sys, "stderr", FakeTerminal())
    monkeypatch.setattr(Progress, "update", lambda *_, completed, **__: fractions.append(completed))
    with progress.bar("work"):
        KMeans(5, n_init=4, random_state=0).fit(IRIS)
    assert fractions == sorted(fractions)
    assert 0.75 < fractions[-1] <= 1


def test_no_bar_or_observer_is_created_without_a_terminal(no_display_delay, capsys):
    with progress.bar("work"):
        assert create_observer(1, None, verbose=False) is None
        KMeans(3, verbose=1).fit(IRIS)
    assert capsys.readouterr().err == ""


def test_a_notebook_shows_the_stages_of_a_codebook_as_text_and_then_erases_them(monkeypatch):
    handle = Mock()
    monkeypatch.setitem(sys.modules, "IPython", Mock())
    monkeypatch.setitem(sys.modules, "IPython.display", Mock(DisplayHandle=lambda: handle))
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "NOTEBOOK_REFRESH_SECONDS", 0)
    with progress.bar("<b>"):
        train_codebook(IRIS, 70)
    *outputs, last_output = (call.args[0] for call in handle.method_calls)
    assert handle.display.call_count == 1
    assert outputs[0]["text/html"] == '&lt;b&gt; <progress value="0.000"></progress> sampling'
    assert outputs[-1]["text/plain"] == "<b> 80% checking for empty clusters"
    assert last_output == {"text/plain": ""}
