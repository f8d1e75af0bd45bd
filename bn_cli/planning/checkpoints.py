"""Keeping only some tables for the backward pass, and making the others again.

A long network, such as a grid or an unrolled process, has many large tables and no few variables common to them,
so conditioning cannot shrink their sum. Keeping one table in every √n does, for one more pass forwards.
"""

import math
from collections.abc import Mapping

from bn_cli.planning.tree import Tree


def segment_tops(tree: Tree, levels: Mapping[int, int]) -> dict[int, int]:
    """For each node that is made again, the kept node above it. `levels` are the stages in which nodes are made."""
    nodes, sizes, task = tree.nodes, tree.sizes, tree.task
    read_back = [index for index, node in enumerate(nodes) if node.children and (node.maximise or task.has_adjoints)]
    # Segments of s entries need s, and their tops about (total / s) times the size-weighted mean.
    most = math.sqrt(sum([sizes[index] ** 2 for index in read_back]))
    below: dict[int, float] = {}  # the entries of a node's segment, from that node down
    parents: dict[int, int] = {}
    for index in read_back:
        below[index] = sizes[index]
        for child in nodes[index].children:
            cut = below.get(child, 0) >= most and (sizes[child] <= sizes[index] or below[child] >= 2 * most)
            if child in below and levels[child] == levels[index] and not cut:
                below[index] += below[child]
                parents[child] = index
    tops: dict[int, int] = {}
    for child, parent in reversed(parents.items()):
        tops[child] = tops.get(parent, parent)
    return tops
