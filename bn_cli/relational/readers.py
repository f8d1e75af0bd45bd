"""A relational model from its file, set up as the user asks."""

from collections.abc import Mapping

from bn_cli.formats.source import Location, Source
from bn_cli.relational.alchemy import read_db, read_mln
from bn_cli.relational.model import RelationalModel
from bn_cli.relational.wf import read_wf


def read_model(
    source: Source,
    format_name: str,
    sizes: Mapping[str, int],
    params: Mapping[str, float],
    semantics: str | None,
    database: Location | None,
) -> RelationalModel:
    model = read_wf(source) if format_name == "wf" else read_mln(source)
    if database is not None:
        model = read_db(Source.read(database), model)
    return model.with_sizes(sizes).with_parameters(params).with_semantics(semantics)
