"""Which format a model file is in."""

import re
from importlib import import_module
from pathlib import PurePath

from bn_cli.formats.source import Source
from bn_cli.model import Network

_EXTENSIONS = {".uai": "uai", ".bif": "bif"}

# For standard input and unknown extensions: what only this format has at the start of a line. The first that fits.
_SIGNS = {
    "uai": r"\A(?:\s|(?:^c|#).*)*+(?:MARKOV|BAYES)\b",
    "bif": r"^[ \t]*(?:network|variable|probability)\b",
}


def extension(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def format_of(source: Source) -> str:
    if known := _EXTENSIONS.get(extension(source.name)):
        return known
    for name, sign in _SIGNS.items():
        if re.search(sign, source.text[: 2**16], re.MULTILINE | re.IGNORECASE):
            return name
    cause = "not a model in a known format" if source.text.strip() else "the file is empty"
    raise source.error(0, f"{cause}; bn reads {', '.join(_EXTENSIONS)}")


def read_network(source: Source, format_name: str) -> Network:
    network: Network = import_module(f"bn_cli.formats.{format_name}").read(source)
    return network
