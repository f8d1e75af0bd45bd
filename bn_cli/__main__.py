"""`python -m bn_cli`."""

from bn_cli.cli.main import run

if __name__ == "__main__":
    run()
