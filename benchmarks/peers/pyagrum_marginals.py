"""MODEL.bif EVIDENCE.json: every marginal, by LazyPropagation."""

import json
import sys
from pathlib import Path

import pyagrum
from shared import limit_memory

limit_memory()
network = pyagrum.loadBN(sys.argv[1])
engine = pyagrum.LazyPropagation(network)
engine.setEvidence(json.loads(Path(sys.argv[2]).read_text()))
engine.makeInference()
print(json.dumps({name: engine.posterior(name).tolist() for name in network.names()}))
