"""Splits a program into loops, which run step by step, and the work between them.

Only a cycle through the state has to wait for the step before. All else, such as the inputs'
projection or the dropout between two layers, can run once over the rows of many steps. So a stack
falls apart into its layers, whatever wrappers it was made with.
"""

from __future__ import annotations

import collections
from typing import NamedTuple

from .program import BUNDLE, SHARED, STATE, Builder, Program, Value, rewritten


class Stage(NamedTuple):
    nodes: tuple[int, ...]
    is_loop: bool


def stages(program: Program, in_one_loop: bool = False) -> list[Stage]:
    """The stages in the order that they run. Each node is in one.

    Args:
        in_one_loop: Join the loops, with the work between them. TensorFlow overlaps the steps of
            a loop, so the layers of a stack then run side by side on different cores.
    """
    levels = _levels(program)
    last_loop = max((level for level in levels if level % 2), default=0)
    by_level = collections.defaultdict(list)
    for n, level in enumerate(levels):
        by_level[1 if in_one_loop and 1 < level <= last_loop else level].append(n)
    return [Stage(tuple(nodes), level % 2 == 1) for level, nodes in sorted(by_level.items())]


class LoopCost(NamedTuple):
    """What a program's loops do for one row at one step."""

    ops: int
    products: int


def loop_cost(program: Program) -> LoopCost:
    nodes = [program.nodes[n] for stage in stages(program) if stage.is_loop for n in stage.nodes]
    matmuls = [node for node in nodes if node.op == "matmul"]
    products = sum(program.nodes[node.arguments[0]].width * node.width for node in matmuls)
    return LoopCost(sum(node.op not in (STATE, "slice") for node in nodes), products)


def with_ordered_sums(program: Program) -> Program:
    """Add up each sum's earliest terms first, so that `h R + x W + b` has one addition in its loop.

    A product takes what is added before it as a third argument, which the kernel starts from.
    """
    nodes, levels = program.nodes, _levels(program)
    uses = collections.Counter(
        [*program.exported(), *(new for _, new in program.updates)]
        + [argument for node in nodes for argument in node.arguments]
    )

    def terms(n: int) -> list[int]:
        found = []
        for term in nodes[n].arguments:
            is_part = nodes[term].op == "add" and uses[term] == 1
            found += terms(term) if is_part else [term]
        return found

    def is_product(n: int) -> bool:
        return nodes[n].op == "matmul" and uses[n] == 1

    def reorder(builder: Builder, n: int, copies: dict[int, Value]) -> Value | None:
        if nodes[n].op != "add":
            return None
        shared = [term for term in terms(n) if nodes[term].op in SHARED]
        first, *later = sorted(
            (term for term in terms(n) if nodes[term].op not in SHARED),
            key=lambda term: (levels[term], is_product(term)),
        )
        ordered = [*shared[:1], first, *shared[1:], *later]
        total = copies[ordered[0]]
        for term in ordered[1:]:
            product = copies[term]
            if is_product(term) and total.width == product.width:
                total = builder.add("matmul", [*product.arguments, total], *product.node[2:])
            else:
                total = product.apply("add", total)
        return total

    return rewritten(program, Builder(), reorder).pruned()


def _levels(program: Program) -> list[int]:
    """For each node, the earliest stage that it can run in. The odd ones are loops."""
    cycles = _cycles(program)
    levels, cycle_levels = [0] * len(program.nodes), dict.fromkeys(cycles.values(), 1)
    while True:
        before = dict(cycle_levels)
        for n, node in enumerate(program.nodes):
            level = max((levels[argument] for argument in node.arguments), default=0)
            if n in cycles:
                levels[n] = cycle_levels[cycles[n]] = max(level | 1, cycle_levels[cycles[n]])
            else:
                levels[n] = level if node.op == BUNDLE else level + level % 2
        for state, new in program.updates:
            cycle_levels[cycles[state]] = max(levels[new] | 1, cycle_levels[cycles[state]])
        if cycle_levels == before:
            return levels


def _cycles(program: Program) -> dict[int, frozenset[int]]:
    """For each state, and each node on a path from a state back to itself, that cycle's states."""
    reads: list[set[int]] = []  # The states that a node depends on, within one step.
    for n, node in enumerate(program.nodes):
        reads.append({n} if node.op == STATE else set().union(*(reads[a] for a in node.arguments)))
    feeds = collections.defaultdict(set)  # The states whose next value depends on a node.
    for state, new in program.updates:
        feeds[new].add(state)
    for n in reversed(range(len(program.nodes))):
        for argument in program.nodes[n].arguments:
            feeds[argument] |= feeds[n]

    sources = {state: {state} | reads[new] for state, new in program.updates}
    for via in sources:  # Warshall's transitive closure.
        for reached in sources.values():
            if via in reached:
                reached |= sources[via]
    cycles = {s: frozenset(t for t in sources[s] if s in sources[t]) for s in sources}
    groups = set(cycles.values())
    for n in range(len(program.nodes)):
        for group in groups:
            if reads[n] & group and feeds[n] & group:
                cycles[n] = group
    return cycles
