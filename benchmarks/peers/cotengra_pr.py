"""MODEL.uai EVIDENCE: log10 Z, by contraction with the preset random-greedy-128."""

import math
import sys
from itertools import islice
from pathlib import Path

import cotengra
import numpy as np
from shared import limit_memory, read_evidence

if __name__ == "__main__":
    limit_memory()
    evidence = read_evidence(sys.argv[2])
    words = iter(Path(sys.argv[1]).read_text().split()[1:])
    sizes = [int(next(words)) for _ in range(int(next(words)))]
    scopes = [[int(next(words)) for _ in range(int(next(words)))] for _ in range(int(next(words)))]
    fixed = {variable: 0 for variable, size in enumerate(sizes) if size == 1} | evidence
    arrays, inputs, log10_constant = [], [], 0.0
    for scope in scopes:
        table = np.array(list(islice(words, int(next(words)))), float).reshape([sizes[v] for v in scope])
        table = table[tuple(fixed.get(variable, slice(None)) for variable in scope)]
        if table.ndim:
            arrays.append(table)
            inputs.append([variable for variable in scope if variable not in fixed])
        else:
            log10_constant += math.log10(table)
    mantissa, exponent = cotengra.array_contract(arrays, inputs, (), optimize="random-greedy-128", strip_exponent=True)
    print(math.log10(mantissa) + exponent + log10_constant)
