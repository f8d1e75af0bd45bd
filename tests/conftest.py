import pytest
from click.testing import CliRunner

from bn_cli.backends import backend as backends
from bn_cli.cli.main import bn as bn_command
from bn_cli.inference import decode
from bn_cli.planning import conditioning, storage, subtrees


@pytest.fixture(params=backends.INSTALLED)
def backend(request):
    return request.param


@pytest.fixture
def as_if_large(monkeypatch):
    """Small networks take the paths of large ones: the arena, real loops, re-solved subtrees, split choices."""
    monkeypatch.setattr(storage, "_SMALL", 1)
    monkeypatch.setattr(conditioning, "_BATCH_ENTRIES", 6)
    monkeypatch.setattr(subtrees, "_SECONDS_PER_PART", 1e-12)
    monkeypatch.setattr(subtrees, "_MOST_PARTS", 6)
    monkeypatch.setattr(decode, "_MOST_OPTIONS", 3)


@pytest.fixture
def bn():
    """Runs the command in this process, and checks its exit status."""

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(bn_command, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
