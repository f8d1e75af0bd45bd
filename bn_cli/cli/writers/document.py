"""Whatever a command writes that is not the result of a query."""

from collections.abc import Iterable
from typing import Protocol

from bn_cli.cli.messages import show_status
from bn_cli.cli.output import destination
from bn_cli.cli.writers.csv import write_rows
from bn_cli.cli.writers.json import write_object
from bn_cli.cli.writers.terminal import Page


class Document(Protocol):
    def record(self) -> object:
        """For JSON."""

    def rows(self) -> Iterable[Iterable[object]]:
        """For CSV, the headings first."""

    def show(self, page: Page) -> None:
        """For people."""


def write(document: Document, format_name: str, path: str | None) -> None:
    show_status("")
    with destination(path) as out:
        if format_name == "json":
            write_object(out, document.record())
        elif format_name == "csv":
            write_rows(out, document.rows())
        else:
            document.show(Page(out))
        out.flush()
