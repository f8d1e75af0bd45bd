"""The models that come with bn, which go by `example:NAME`."""

import os
from importlib import import_module

from bn_cli.core.names import Names
from bn_cli.errors import InputError

EXAMPLE = "example:"


def examples() -> dict[str, str]:
    """The path of each, by name."""
    folder = import_module("bn_cli.networks").__path__[0]
    return {name.partition(".")[0]: f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name[0].isalpha()}


def model_path(text: str) -> str:
    """The file of an example; any other text is a path already."""
    if not text.startswith(EXAMPLE):
        return text
    paths = examples()
    if (at := Names(list(paths), "example").find(text.removeprefix(EXAMPLE).partition(".")[0])) is None:
        raise InputError(f"there is no such example; the examples are {', '.join(paths)}")
    return list(paths.values())[at]
