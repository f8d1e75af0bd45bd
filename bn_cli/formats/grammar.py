"""Parsing with the Lark grammars of `grammars/`, and syntax errors in plain words."""

import json
import re
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, cast

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.grammar import Rule
from lark.lexer import PatternStr, TerminalDef

from bn_cli.formats.source import STEP_BYTES, Source

FOLDER = import_module("bn_cli.grammars").__path__[0]
STARTS = {  # of each grammar
    "bif": ["start", "entries"],
    "uai": ["model", "numbers"],
    "net": ["start"],
    "dne": ["start"],
    "wf": ["start", "formula"],
    "mln": ["start"],
    "db": ["start"],
}

_WORD = r"\w{1,30}|\S|\n"
_MAX_EXPECTED = 6
_MAX_HINTED = 1000  # characters of a line
_BYTES_PER_TOKEN = 500


def store_tables() -> None:
    """For `make grammars`. Analysing a grammar in each run would take a tenth of a small query."""
    for grammar, starts in STARTS.items():
        with open(f"{FOLDER}/{grammar}.lark") as source, open(f"{FOLDER}/{grammar}.json", "w") as stored:
            data, memo = Lark(text := source.read(), parser="lalr", start=starts).memo_serialize([TerminalDef, Rule])
            data["options"] = {"parser": "lalr", "lexer": "contextual", "start": starts}  # other versions lack some
            stored.write(json.dumps({"source": text, "data": data, "memo": memo}) + "\n")


@cache
def _parser(grammar: str) -> Lark:
    with open(f"{FOLDER}/{grammar}.json") as stored:
        return Lark.load(json.load(stored, object_pairs_hook=_with_integer_keys))


def _with_integer_keys(pairs: list[tuple[str, Any]]) -> dict[str | int, Any]:
    return {int(key) if key.isdigit() else key: value for key, value in pairs}


def parse(
    source: Source,
    grammar: str,
    meanings: Mapping[str, str],
    start: str = "start",
    hints: Mapping[str, str] | None = None,
    span: tuple[int, int] | None = None,
) -> Tree[Token]:
    """The tree of `source`. `meanings` says what the grammar's pattern terminals are, for error messages.

    `hints` has advice by a pattern for the start of a faulty line. The first that fits is given, its groups filled in.
    With `span`, only that part of the text is parsed. A terminal named `..._RUN` keeps its place but not its text.
    """
    parser, (first, end) = _parser(grammar), span or (0, len(source.text))
    source.spend(2 * (end - first))  # which one token may take
    progress: Any = parser.parse_interactive(source.text[first:end], start)
    held = 0
    try:
        for token in progress.lexer_thread.lex(progress.parser_state):
            if token.type.endswith("_RUN"):
                token = token.update(value="")
            progress.feed_token(token)
            token.start_pos += first
            if (held := held + len(token) + _BYTES_PER_TOKEN) > STEP_BYTES:
                source.spend()
                held = 0
        return cast(Tree[Token], progress.feed_eof())
    except UnexpectedToken as error:
        offset = len(source.text[:end].rstrip()) if error.token.type == "$END" else first + offset_of(error.token)
        found = None if error.token.type == "$END" else re.compile(_WORD).search(source.text, offset)
        expected = progress.accepts()
    except UnexpectedCharacters as error:
        offset = first + (error.pos_in_stream or 0)
        found, expected = re.compile(_WORD).search(source.text, offset), error.allowed
    if found is None or found[0] == "\n":
        cause = f"the {'line' if found else 'file'} ends early"
    else:
        cause = f"unexpected {found[0]!r}"
    wanted = sorted({_meaning(parser, terminal, meanings) for terminal in expected} - {""})
    advice = f"; expected {' or '.join(wanted)}" if 0 < len(wanted) <= _MAX_EXPECTED else ""
    line = source.text[source.text.rfind("\n", 0, offset) + 1 :][:_MAX_HINTED].partition("\n")[0].strip()
    fitting = (f"; {fit.expand(hint)}" for pattern, hint in (hints or {}).items() if (fit := re.match(pattern, line)))
    raise source.error(offset, cause + next(fitting, advice))


def _meaning(parser: Lark, terminal: str, meanings: Mapping[str, str]) -> str:
    if terminal in meanings:
        return meanings[terminal]
    patterns = (known.pattern for known in parser.terminals if known.name == terminal)
    return next((repr(pattern.value) for pattern in patterns if isinstance(pattern, PatternStr)), "")


def offset_of(token: Token) -> int:
    return token.start_pos or 0
