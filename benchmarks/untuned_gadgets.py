"""Gadgets for everywhere.py, which nothing in qecwitness was tuned to."""

import itertools

import qecwitness as qw


def cat_steps(size):
    """A cat state that is spread along a binary tree, and the pairs on which it is checked."""
    spread = [((qubit - 1) // 2, qubit) for qubit in range(1, size)]
    return spread, list(itertools.pairwise(range(size))) * 2


def tree_cat(size, on_failure=lambda q: False):
    spread, checks = cat_steps(size)

    def run(q):
        q.h(0)
        for pair in spread:
            q.cx(*pair)
        for a, b in checks:
            q.reset(size)
            q.cx(a, size, b, size)
            if q.measure(size):
                return on_failure(q)
        return True

    code = qw.Code([f"Z{i}*Z{i + 1}" for i in range(size - 1)])
    return qw.Gadget(code, run, max_weight=2, prepares=["X" * size])


def tree_cat_qasm(size):
    spread, checks = cat_steps(size)
    lines = ["OPENQASM 2.0", 'include "qelib1.inc"', f"qreg q[{size}]", f"qreg a[{len(checks)}]"]
    lines += [f"creg c[{len(checks)}]", "h q[0]", *(f"cx q[{a}], q[{b}]" for a, b in spread)]
    for k, (a, b) in enumerate(checks):
        lines += [f"cx q[{a}], a[{k}]", f"cx q[{b}], a[{k}]", f"measure a[{k}] -> c[{k}]"]
    return "".join(f"{line};\n" for line in lines)


def wait_for_a_one(q):
    while not q.measure(99):
        q.reset(99)


small_cat, large_cat, endless = tree_cat(8), tree_cat(80), tree_cat(8, wait_for_a_one)
