"""Shell completion of the names in a model."""

import os
import shlex
from collections.abc import Callable, Iterable

from click.shell_completion import BashComplete, CompletionItem, add_completion_class

from bn_cli import api
from bn_cli.core.network import Variable
from bn_cli.core.options import Options

_MOST = 2000


def names(path: str, incomplete: str, spell: Callable[[Variable], Iterable[str]]) -> list[str]:
    if not os.path.isfile(path := os.path.expanduser(path)):
        return []
    network = api.ground(api.load(path), options=Options(time_limit=2))[0]
    words = (word for variable in network.variables if not variable.auxiliary for word in spell(variable))
    return [word for word in words if word.lower().startswith(incomplete.lower()) and word.isprintable()][:_MOST]


@add_completion_class
class _Bash(BashComplete):
    """Bash splits `rain=y` and `example:seasons` into three words each, replaces only the last, and quotes nothing."""

    _already_typed = ""

    def get_completion_args(self) -> tuple[list[str], str]:
        words, last = super().get_completion_args()
        joined: list[str] = []
        glue = False
        for word in (*words, last):
            breaks = word in ("=", ":")
            if joined and (glue or breaks):
                joined[-1] += word
            else:
                joined.append(word)
            glue = breaks
        typed = joined[-1] if last in ("=", ":") else joined[-1].removesuffix(last)
        self._already_typed = typed.partition("=")[2] if typed.startswith("--") else typed
        return joined[:-1], joined[-1]

    def format_completion(self, item: CompletionItem) -> str:
        if item.type != "plain":
            return super().format_completion(item)
        rest = item.value[len(self._already_typed) :]
        escaped = rest if _is_quote_open() else "".join([c if shlex.quote(c) == c else f"\\{c}" for c in rest])
        return "plain," + escaped.replace("\\", "\\\\")  # the `read` in click's script takes off one layer


def _is_quote_open() -> bool:
    try:
        shlex.split(os.environ["COMP_WORDS"])
    except ValueError:
        return True
    return False
