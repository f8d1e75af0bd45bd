"""`python -m bn_cli`."""

from bn_cli.cli.main import run

run()
