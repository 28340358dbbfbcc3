"""How a state was reached. Trails share their beginnings, so merging states costs nothing."""

from typing import Any

from qecwitness.gadgets.blocks import Block
from qecwitness.gadgets.steps import CALL, COIN, STEP

Trail = tuple[Any, Any] | None
"""An earlier trail, and then one of: a `Block`; an atom or a coin, numbered within the last block;
the trail of a function that was called; or `NEXT_CALL`."""

States = dict[int, tuple[int, Trail]]
"""For each integer of signs, the most faults that may still follow, and the trail to it."""

NEXT_CALL = "next call"


def unwind(trail: Trail) -> list[int]:
    """Its atoms and coins."""
    waiting: list[Any] = [trail]
    atoms, coins = [], dict[int, int]()
    start = end = 0
    while waiting:
        item = waiting.pop()
        if type(item) is tuple:
            waiting += item[::-1]
        elif isinstance(item, Block):
            start, end = end, end + STEP * len(item.steps)
            coins |= {(start + coin) // STEP: start + coin for coin in item.drawn}
        elif item is NEXT_CALL:
            end = (end // CALL + 1) * CALL
        elif item is not None and item % STEP >= COIN:
            coins[(start + item) // STEP] = start + item
        elif item is not None:
            atoms.append(start + item)
    return sorted([*atoms, *coins.values()])


def merge(states: States, others: States) -> None:
    for signs, reached in others.items():
        if signs not in states or states[signs][0] < reached[0]:
            states[signs] = reached
