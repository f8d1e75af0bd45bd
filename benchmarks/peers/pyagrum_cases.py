"""MODEL.bif CASES.csv TARGET: one posterior for each row, from an engine that is reused."""

import csv
import json
import sys

import pyagrum

network, target = pyagrum.loadBN(sys.argv[1]), sys.argv[3]
engine = pyagrum.LazyPropagation(network)
engine.addTarget(target)
with open(sys.argv[2], newline="") as cases:
    for case in csv.DictReader(cases):
        label = case.pop("id")
        engine.setEvidence({name: state for name, state in case.items() if state})
        engine.makeInference()
        print(json.dumps({"id": label, "posterior": engine.posterior(target).tolist()}))
