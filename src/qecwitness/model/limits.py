"""The sizes past which a circuit or model is refused, checked before anything is unrolled."""

import re

import stim

from qecwitness.errors import InputError

# Each is far past any real experiment, and short of what would exhaust the stack or the memory.
MAX_NESTING = 32
MAX_REPEAT = 1_000_000
MAX_DETECTORS = 2_000_000
MAX_OBSERVABLES = 100_000
MAX_ERRORS = 20_000_000
MAX_CIRCUIT_TARGETS = 100_000_000

# Comments and tags are matched too, so that braces inside them are passed over.
_BLOCK_EDGE = re.compile(r"#.*|\[[^]\n]*]|(?:[ \t](\d{1,30})[ \t]*)?([{}])")
_SHORTEN = "Test a shorter or smaller experiment."


def refuse_past(limit: int, count: int, what: str, name: str) -> None:
    if count > limit:
        raise InputError(f"{name} has {count:,} {what}; the limit is {limit:,}. {_SHORTEN}")


def check_blocks(text: str, name: str) -> None:
    """Runs on the text, since very deep blocks would crash Stim's recursive parser."""
    if "{" not in text:
        return
    repeats = [1]
    for count, brace in _BLOCK_EDGE.findall(text):
        if brace == "{":
            repeats.append(repeats[-1] * int(count or 1))
            refuse_past(MAX_NESTING, len(repeats) - 1, "or more nested REPEAT blocks", name)
            refuse_past(MAX_REPEAT, repeats[-1], "REPEAT iterations of one block", name)
        elif brace and len(repeats) > 1:
            repeats.pop()


def check_size(source: stim.Circuit | stim.DetectorErrorModel, name: str) -> None:
    refuse_past(MAX_DETECTORS, source.num_detectors, "detectors once unrolled", name)
    refuse_past(MAX_OBSERVABLES, source.num_observables, "observables", name)
    if isinstance(source, stim.Circuit):
        refuse_past(MAX_CIRCUIT_TARGETS, _unrolled_targets(source), "targets once unrolled", name)
    else:
        refuse_past(MAX_ERRORS, source.num_errors, "errors once unrolled", name)


def _unrolled_targets(circuit: stim.Circuit) -> int:
    return sum(
        item.repeat_count * _unrolled_targets(item.body_copy())
        if isinstance(item, stim.CircuitRepeatBlock)
        else len(item.targets_copy())
        for item in circuit
    )
