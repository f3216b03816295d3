import json
from pathlib import Path
from typing import NamedTuple

import pytest

from pykmeans.cli.main import main


class CommandResult(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        """The parsed output of a command that succeeded."""
        assert self.exit_status == 0, self.stderr
        return json.loads(self.stdout)

    @property
    def error(self):
        """The one-line message of a command that rejected its input."""
        assert (self.exit_status, self.stdout, self.stderr.count("\n")) == (2, "", 1), self
        return self.stderr


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """A function that runs a command in a temporary directory, after writing `table` to t.csv."""
    monkeypatch.chdir(tmp_path)

    def run_main(command, *extra_arguments, table=None):
        if table is not None:
            Path("t.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        try:
            exit_status = main([*command.split(), *extra_arguments])
        except SystemExit as error:
            exit_status = error.code
        return CommandResult(exit_status, *capsys.readouterr())

    return run_main
