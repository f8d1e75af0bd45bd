"""A newcomer's mistakes get a message that shows the right spelling."""

from pathlib import Path

import pytest
from relational.reading import written

import bn_cli
from bn_cli import InputError, api

PARTY = "population Guest = 4 {Ann, X}\npredicate dances(Guest)\npredicate music\n"


def test_a_name_in_lower_case_is_no_stranger() -> None:
    model = written(PARTY)
    for ask in (
        lambda: bn_cli.bel(model, ["dances(ann)"]),
        lambda: bn_cli.map(model, ["dances(aNN)"]),
        lambda: api.sweep(model, ["dances(ann)"]),
        lambda: bn_cli.pr(model, {"count(dances(ann))": "1"}),
    ):
        with pytest.raises(InputError, match=r"logical variable: write Ann"):
            ask()
    assert list(bn_cli.bel(model, ["dances(x)"], {"dances(ann)": "true"}).marginals) == ["dances(Guest3)"]
    with pytest.raises(InputError, match="observations are about named individuals, such as Ann"):
        bn_cli.pr(model, {"dances(y)": "true"})


def test_a_name_in_lower_case_in_a_formula_gets_a_note(tmp_path: Path) -> None:
    (tmp_path / "m.wf").write_text(PARTY + "1: dances(x)\n1: dances(ann)")
    (note,) = bn_cli.load(tmp_path / "m.wf").notes
    assert "m.wf:5: ann is in lower case" in note
    (tmp_path / "m.mln").write_text("Dances(guest!)\n1 Dances(ann)")
    (tmp_path / "m.db").write_text("Dances(Ann)\n!Dances(X0)")
    (note,) = bn_cli.load(tmp_path / "m.mln", database=tmp_path / "m.db").notes
    assert "m.mln:2: ann is in lower case" in note
