"""MODEL.uai EVIDENCE: log10 of the greatest weight, proved by toulbar2 with its own reader and defaults."""

import math
import sys
from itertools import islice
from pathlib import Path

import pytoulbar2
from shared import limit_memory, read_evidence

limit_memory()
problem = pytoulbar2.CFN(resolution=7)
problem.Read(sys.argv[1])
for variable, state in read_evidence(sys.argv[2]).items():
    problem.Assign(variable, state)
states = problem.Solve()[0]

words = iter(Path(sys.argv[1]).read_text().split()[1:])
sizes = [int(next(words)) for _ in range(int(next(words)))]
scopes = [[int(next(words)) for _ in range(int(next(words)))] for _ in range(int(next(words)))]
total = 0.0
for scope in scopes:
    position = 0
    for variable in scope:
        position = position * sizes[variable] + states[variable]
    total += math.log10(float(list(islice(words, int(next(words))))[position]))
print(total)
