"""The built-in models of the conformance suite: common codes, and awkward but legal inputs."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import stim

from qecwitness.decoders.witness import Rewrite
from qecwitness.model.target import error_model


@dataclass(frozen=True)
class SuiteModel:
    """A model's text, with the attributes of `DecoderSubject` that vary."""

    name: str
    text: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    rewrite: Rewrite | None = None


def conformance_models() -> list[SuiteModel]:
    return [*_awkward(), *_families(), *_rewrites()]


def _awkward() -> Iterator[SuiteModel]:
    yield SuiteModel("chain", _chain(4))
    for count in (7, 8, 9, 15, 16, 17, 63, 64, 65):
        yield SuiteModel(
            f"{count}-detectors", _chains([count % 4 + 4] + [4] * (count // 4 - 1), True)
        )
    for count in (7, 8, 9, 33, 65, 70):
        yield SuiteModel(f"{count}-observables", _chains([2] * count))
    yield SuiteModel("duplicate-errors", "\n".join([_chain(2, 0.05), *["error(0.05) D0 D1"] * 2]))
    # Only the sum of the duplicates outweighs the other explanation of D0.
    many = ["error(0.02) D0 L0"] * 10
    yield SuiteModel("merged-duplicates", _lines(*many, "error(0.2) D0 D1", "error(0.15) D1"))
    likely, rare = "error(0.05) D0 D1", "error(0.0005) D0 D1 L0"
    sides = ["error(0.01) D0", "error(0.01) D1 L0"]
    yield SuiteModel("parallel-rare-last", _lines(likely, rare, *sides))
    yield SuiteModel("parallel-rare-first", _lines(rare, likely, *sides))
    ends = ["error(0.1) D1 D2", "error(0.1) D2", "error(0.1) D0 D1"]
    yield SuiteModel("repeated-detector", _lines("error(0.1) D0 D1 D1 L0", *ends))
    yield SuiteModel(
        "repeated-observable", _lines("error(0.1) D0 L0 L0", *ends, "error(0.001) D1 L0")
    )
    yield SuiteModel("cancelling-parts", _lines(_chain(4), "error(0.05) D0 D1 ^ D1 D2"))
    yield SuiteModel(
        "observable-in-two-parts",
        _lines(_chain(4), "error(0.05) D0 L0 ^ D4 L0", "error(0.05) D4 L0"),
    )
    # In the first, D4 meets the boundary only as a part. In the second, D2 and D3 do.
    only_a_part = "error(0.005) D1 D2 ^ D4", "error(0.01) D4 D5", "error(0.01) D5 D3"
    yield SuiteModel("boundary-only-as-a-part", _lines(_chain(4), *only_a_part))
    yield SuiteModel("parts-that-are-no-errors", _lines(_chain(2), "error(0.01) D2 ^ D3"))
    yield SuiteModel("undetectable-error", _lines(_chain(2), "error(0.001) L0"))
    yield SuiteModel("error-without-targets", _lines(_chain(2), "error(0.01)"))
    yield SuiteModel("unused-targets", _lines(_chain(2), "detector D9", "logical_observable L2"))
    yield SuiteModel("zero-probability", _lines(_chain(4), "error(0) D1 L0", "error(0) D0 D3"))
    yield SuiteModel("tiny-probabilities", _chain(4, 1e-15))
    for name, p in (("even-odds", 0.5), ("likely-error", 0.9), ("certain-error", 1)):
        yield SuiteModel(name, _lines(_chain(4), f"error({p}) D1 D4", "error(0.01) D4 L0"))
    yield SuiteModel("no-detectors", "error(0.1) L0")
    yield SuiteModel("tags", _chain(4).replace("error(", "error[leak]("))
    memory = _circuit_model("repetition_code:memory", 3, 8)
    yield SuiteModel("time-starts-late", f"shift_detectors(0, 5) 0\n{memory}")
    mirrored = _chain(4).replace(" L0", "") + " L0"
    yield SuiteModel("second-of-two-models", _chain(4), before=(mirrored,))
    yield SuiteModel("first-of-two-models", _chain(4), after=(mirrored,))
    yield SuiteModel("after-a-smaller-model", _chains([4, 4, 4]), before=(_chain(2),))


def _families() -> Iterator[SuiteModel]:
    yield SuiteModel("repetition-d5", _circuit_model("repetition_code:memory", 5, 4))
    yield SuiteModel("surface-d3", _circuit_model("surface_code:rotated_memory_z", 3, 2))
    yield SuiteModel("surface-d5", _circuit_model("surface_code:rotated_memory_x", 5, 2))
    # Noisy gates would cut its distance to 2, and so would splitting its errors into edges.
    colour = stim.Circuit.generated(
        "color_code:memory_xyz",
        distance=3,
        rounds=2,
        before_round_data_depolarization=0.002,
        before_measure_flip_probability=0.002,
    )
    yield SuiteModel("colour-d3", str(colour.detector_error_model()))
    toric = (
        [y * 4 + x, (y + down) % 4 * 4 + (x + 1 - down) % 4, *[-1 - down] * ((x, y)[down] == 3)]
        for y, x, down in itertools.product(range(4), range(4), (0, 1))
    )
    yield SuiteModel("toric-d4", _errors(toric))
    # The Hamming checks, with the all-ones logical.
    steane = ([*(bit for bit in range(3) if qubit >> bit & 1), -1] for qubit in range(1, 8))
    yield SuiteModel("steane", _errors(steane))


def _rewrites() -> Iterator[SuiteModel]:
    """On graphs with distinct probabilities, where an exact decoder's answer is unique."""
    rng = np.random.default_rng(0)
    looped = _circuit_model("repetition_code:memory", 3, 9)
    looped = re.sub(r"error\(.*?\)", lambda _: f"error({rng.uniform(0.002, 0.05):.5f})", looped)
    flat = stim.DetectorErrorModel(looped).flattened()
    same = list(range(flat.num_detectors))
    yield SuiteModel("repeat-or-flattened", looped, rewrite=Rewrite(str(flat), same))
    lines = str(flat).split("\n")
    shuffled = _lines(*(lines[index] for index in rng.permutation(len(lines))))
    yield SuiteModel("reordered-errors", str(flat), rewrite=Rewrite(shuffled, same))
    order = rng.permutation(len(same)).tolist()
    renamed = re.sub(r"D(\d+)", lambda match: f"D{order[int(match[1])]}", str(flat))
    yield SuiteModel("renumbered-detectors", str(flat), rewrite=Rewrite(renamed, order))


def _circuit_model(task: str, distance: int, rounds: int) -> str:
    circuit = stim.Circuit.generated(
        task,
        distance=distance,
        rounds=rounds,
        after_clifford_depolarization=0.002,
        before_round_data_depolarization=0.002,
        before_measure_flip_probability=0.002,
        after_reset_flip_probability=0.002,
    )
    return str(error_model(circuit, task))


def _lines(*lines: str) -> str:
    return "\n".join(lines)


def _errors(errors: Iterable[list[int]], p: float = 0.01) -> str:
    """A target t >= 0 is the detector t, and -1 - k is the observable k."""
    return _lines(
        *(
            f"error({p}) " + " ".join(f"D{t}" if t >= 0 else f"L{-1 - t}" for t in targets)
            for targets in errors
        )
    )


def _chain(detectors: int, p: float = 0.01) -> str:
    """A repetition code."""
    return _errors(_links(0, detectors, 0), p)


def _chains(lengths: list[int], one_observable: bool = False) -> str:
    """Repetition codes side by side, each with its own observable unless they share one."""
    starts = itertools.accumulate(lengths, initial=0)
    return _errors(
        link
        for index, (start, length) in enumerate(zip(starts, lengths, strict=False))
        for link in _links(start, length, 0 if one_observable else index)
    )


def _links(first: int, detectors: int, observable: int) -> list[list[int]]:
    last = first + detectors - 1
    return [[first, -1 - observable], *([d, d + 1] for d in range(first, last)), [last]]
