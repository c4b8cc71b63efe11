import pytest

import jdepth
from jdepth.cli.main import main
from tests.inputs.makers import RedIsDepth


@pytest.fixture
def command(capsys):
    """Runs jdepth, and returns its exit status, standard output and standard error."""
    return lambda *words: (main([str(word) for word in words]), *capsys.readouterr())


@pytest.fixture
def predict(command, monkeypatch, tmp_path):
    monkeypatch.setitem(vars(jdepth), "load", lambda name, **_: RedIsDepth())
    return lambda source, *options, out=tmp_path / "out": command(
        "predict", "red", source, "--out", out, *options
    )
