"""One conditioned plan on one single-threaded worker, and on two."""

import argparse
import json
from pathlib import Path

from distributed import LocalCluster
from timing import BN, header, once, row, timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--max-width", default="10")
    options = parser.parse_args()
    command = [BN, "bel", options.model, "--heuristic", "min-fill", "--format", "json"]
    # Choosing the variables is work for the client alone, so it is done once, and is not timed.
    chosen = json.loads(once([*command, "--max-width", options.max_width], 600).output)["stats"]["conditioned"]
    command += [f"--condition={variable}" for variable in chosen]
    header("where", "s", "speed-up")
    row("no cluster, one thread", timed([*command, "--threads", 1], 600, 3), "")
    seconds = []
    for workers in (1, 2):
        with LocalCluster(host="127.0.0.1", dashboard_address=None, n_workers=workers, threads_per_worker=1) as cluster:
            timing = timed([*command, "--cluster", cluster.scheduler_address], 600, 3)
        seconds.append(timing.seconds)
        row(["one worker", "two workers"][workers - 1], timing, f"{seconds[0] / seconds[-1]:.2f}")


if __name__ == "__main__":
    main()
