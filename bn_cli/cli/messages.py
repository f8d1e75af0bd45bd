"""Notes and errors, on standard error."""

from collections.abc import Iterable

import click

_COLOURS = {"error": "red", "note": "yellow"}


def printable(text: str) -> str:
    """With control characters spelt out, so that a name in a file cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join([character if character.isprintable() else ascii(character)[1:-1] for character in text])


def say(kind: str, message: str) -> None:
    text = "\n".join(map(printable, message.split("\n")))
    click.echo(f"{click.style(kind + ':', fg=_COLOURS[kind], bold=True)} {text}", err=True)


def note_all(notes: Iterable[str]) -> None:
    for note in notes:
        say("note", note)
