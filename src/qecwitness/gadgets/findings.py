"""Tells what a failing run did: its faults, the results and branches they changed, what is left."""

import linecache
import os
from collections import Counter
from typing import Any

import stim

from qecwitness.gadgets.blocks import instruction_of
from qecwitness.gadgets.playback import Event, Played, Source, corrections
from qecwitness.gadgets.rules import EPISODE, Rule
from qecwitness.gadgets.steps import MOST_STEPS, Step
from qecwitness.model import gf2
from qecwitness.model.codes import multiply, pauli_text
from qecwitness.model.failures import Failure, PathStep
from qecwitness.pipelines.cycles import brief, listed
from qecwitness.tracing.sources import quote

Lines = Counter[tuple[str, int]]
"""How often each line ran."""

_MOST_SHOWN = 8  # results of a call, or lines
_HEAVIEST_NAMED = 4  # past it, finding the lightest error takes longer than it is worth


def to_failure(rule: Rule, played: Played, lines: Lines, usual: Lines) -> Failure:
    """`usual` is from as many calls with no fault."""
    assert played.problem
    kind, stage, cause = played.problem
    failure = Failure(
        kind=kind,
        stage=stage,
        cause=cause,
        message=_message(rule, played),
        syndrome=[] if rule.prepares else gf2.ones(played.symptom % (1 << rule.num_checks)),
        path=_path(rule, played),
    )
    failure.fault, failure.where = located(played)
    if branches := _branches(lines, usual):
        failure.details["Branches"] = "\n".join(branches)
    if kind == "rejection":
        lit = [_result(event) for event in played.events if event.result]
        failure.details["Results of 1"] = "\n".join(_first(lit)) or "none"
    if played.calls > len(EPISODE):
        failure.details["Carried over"] = (
            f"After call {len(EPISODE) - 1}, which is clean, the gadget is not as good as new, so "
            "further faults count. Look for an ancilla or a variable that is never reset."
        )
    if played.error.get("trace"):
        failure.details["Traceback"] = played.error["trace"].rstrip()
    return failure


def located(played: Played) -> tuple[list[dict[str, Any]], list[str]]:
    """The atoms, and their places in the source."""
    return list(map(_atom, played.struck)), [_place(event.source) for event in played.struck]


def _atom(event: Event) -> dict[str, Any]:
    step = event.step
    error = pauli_text(step.pauli(event.code)) if not step.observable else "flip"
    atom: dict[str, Any] = {"error": error, "gate": step.role if step.gate == "I" else str(step)}
    atom |= {"call": event.call, "step": event.position}
    file, line = event.source[0] if event.source else (None, None)
    return atom | {"file": file and os.path.basename(file), "line": line}


def _message(rule: Rule, played: Played) -> str:
    assert played.problem
    count = len(played.struck)
    faults = f"{count} fault{'s' * (count > 1)}" if count else "no fault"
    error = rule.error(played.symptom, _HEAVIEST_NAMED)
    left = f"the error {brief(error)}" if error else "an error of many qubits"
    match played.problem.kind:
        case "hang":
            return f"With {faults}, a call did not end in {MOST_STEPS:,} steps."
        case "unhandled":
            raised = ": ".join(filter(None, [played.error["name"], played.error["text"]]))
            return f"With {faults}, run raised {raised} at {played.error['place']}."
        case "rejection":
            return "The preparation rejects an attempt that has no fault."
        case "spread" if not count:
            return f"With no fault, the output is not the wanted state: it has {left}."
        case "spread":
            allowed = f"{played.faults} qubit{'s' * (played.faults != 1)}"
            output = "An accepted output" if rule.prepares else "The output"
            return f"{output} with {faults} has {left}, and may be wrong on only {allowed}."
        case "invalid-correction":
            return f"After {faults}, a clean call leaves {left}, outside the code space."
    return f"After {faults}, a clean call leaves {left}, which is a logical error."


def _path(rule: Rule, played: Played) -> list[PathStep]:
    changed, steps = _changed_results(rule, played.events), []
    for call in range(played.calls):
        is_clean = not (rule.counts_qubits or EPISODE[call % len(EPISODE)])
        name = "" if rule.counts_qubits else f"call {call}{' (clean)' * is_clean}: "
        results = [_result(event) for event in changed if event.call == call]
        applied = multiply(corrections((e for e in played.events if e.call == call), rule.data))
        rows = [("changed results", "\n".join(_first(results)))]
        rows += [("correction", brief(applied) * bool(applied))]
        steps += [PathStep(name + label, text, text) for label, text in rows if text]
    if played.symptom:
        error = rule.error(played.symptom, _HEAVIEST_NAMED)
        left = brief(error) if error else f"violates {listed(gf2.ones(played.symptom))}"
        allowed = f"weight {played.faults} at most" if rule.counts_qubits else "none"
        steps.append(PathStep("error left", left, allowed, diverges=True))
    return steps


def _result(event: Event) -> str:
    place = "".join(f", {os.path.basename(file)}:{line}" for file, line in event.source[:1])
    return f"{event.step} gave {event.result:d} at step {event.position}{place}"


def _changed_results(rule: Rule, events: list[Event]) -> list[Event]:
    """Those that the faults, and the corrections since, have flipped."""
    frame = stim.FlipSimulator(batch_size=1, disable_stabilizer_randomization=True)
    places: dict[int, int] = {}
    changed = []
    for event in events[: MOST_STEPS // 10]:
        qubits = tuple(places.setdefault(qubit, len(places)) for qubit in event.step.qubits)
        step = Step(event.step.role, event.step.gate, qubits, event.step.observable)
        frame.do(instruction_of(step if qubits else step._replace(gate="MPAD")))
        pauli = step.pauli(event.code) if event.code else []
        if not rule.prepares and corrections([event], rule.data):
            pauli.append((step.gate, qubits[0]))
        for letter, qubit in pauli:
            frame.do(stim.CircuitInstruction(f"{letter}_ERROR", [qubit], [1]))
        is_result = step.role == "measure"
        if is_result and frame.get_measurement_flips(record_index=-1)[0] != bool(event.code):
            changed.append(event)
    return changed


def _branches(lines: Lines, usual: Lines) -> list[str]:
    """The lines that only this run took, or else the loops that it went round more or less."""
    new = [quote(*line) for line in lines if line not in usual]
    loops = [
        f"{quote(*line)} ({count} times, and {usual[line]} with no fault)"
        for line, count in lines.items()
        if usual[line] not in (0, count) and linecache.getline(*line).lstrip().startswith("while")
    ]
    return _first(loops + new)


def _place(source: Source) -> str:
    callers = "".join(f", from line {line}" for file, line in source[1:4] if file == source[0][0])
    return f"{quote(*source[0])}{callers and f' ({callers[2:]})'}" if source else ""


def _first(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_SHOWN
    return lines[:_MOST_SHOWN] + [f"and {rest:,} more"] * (rest > 0)
