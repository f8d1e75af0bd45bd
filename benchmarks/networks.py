"""All marginals of Bayesian networks, beside pyAgrum."""

import argparse
import gzip
import json
import tempfile
from pathlib import Path

from timing import BN, header, mean_ratio, peer, row, side_by_side

LARGE = ("pathfinder", "pigs", "water", "mildew", "barley", "diabetes", "munin")


def unpacked(folder: Path, name: str, scratch: Path) -> Path:
    """pyAgrum reads no gzip, so both programs get the plain file."""
    if (plain := folder / f"{name}.bif").exists():
        return plain
    (scratch / plain.name).write_bytes(gzip.decompress((folder / f"{name}.bif.gz").read_bytes()))
    return scratch / plain.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.bif or NAME.bif.gz")
    parser.add_argument("--evidence", type=Path, help='JSON Lines of {"id": "NAME-bel", "args": ["-e", "VAR=STATE"]}')
    parser.add_argument("--names", nargs="+", default=["alarm", *LARGE, "link", "munin1"])
    parser.add_argument("--limit", type=float, default=20)
    options = parser.parse_args()
    lines = options.evidence.read_text().splitlines() if options.evidence else []
    cases = {case["id"]: case["args"] for case in map(json.loads, lines)}

    header("network", "bn, s", "bn, MiB", "pyAgrum, s", "ratio", "largest difference")
    pairs = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            model, words = unpacked(options.folder, name, Path(scratch)), cases.get(f"{name}-bel", [])
            evidence = Path(scratch, "evidence.json")
            evidence.write_text(
                json.dumps(dict(words[at + 1].split("=", 1) for at, w in enumerate(words) if w == "-e"))
            )
            command = [BN, "bel", model, "--evidence-file", evidence, "--format", "json"]
            rival = peer("pyagrum_marginals.py", model, evidence)
            ours, theirs = side_by_side(command, rival, options.limit, 31 if name == "alarm" else 5)
            pairs[name] = ours, theirs
            ratio = difference = ""
            if ours.answered and theirs.answered:
                found, expected = json.loads(ours.output)["marginals"], json.loads(theirs.output)
                gaps = [abs(p - q) for v in found for p, q in zip(found[v].values(), expected[v], strict=True)]
                ratio, difference = mean_ratio([pairs[name]]), f"{max(gaps):.0e}"
            row(name, ours, f"{ours.peak_mib:.0f}", theirs, ratio, difference)
    if large := [pairs[name] for name in LARGE if name in pairs]:
        print(f"\nGeometric mean over {len(large)} large networks: {mean_ratio(large)}")


if __name__ == "__main__":
    main()
