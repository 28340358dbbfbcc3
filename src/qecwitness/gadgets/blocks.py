"""What a run of steps does to a state, worked out once on Stim and then applied as XORs.

A state is a *shape*, which is its stabilizers without their signs, and an integer of *signs*. The
shape follows from the steps alone. Faults, corrections and random results only flip signs, so
faults with the same effect give equal integers.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
import stim
from numpy.typing import NDArray

from qecwitness.gadgets.linear import identity, linear
from qecwitness.gadgets.rules import Rule
from qecwitness.gadgets.steps import COIN, STEP, Step
from qecwitness.model.codes import Pairs

Sites = Callable[[Step], bool] | None
"""Which steps may have a fault. None allows all."""

_FLIPS = {"I": 0, "X": 1, "Z": 2, "Y": 3}


class Revived(BaseException):
    """An ancilla that was forgotten once it had been measured is used again without a reset."""


class Shape:
    """`tableau` has the stabilizers as its Z outputs. Each X output flips the sign of just one."""

    def __init__(self, qubits: tuple[int, ...], stabilizers: list[stim.PauliString]) -> None:
        self.qubits, self.tableau = qubits, stim.Tableau.from_stabilizers(stabilizers)
        *self.flippers, self.xs, self.zs = self.tableau.to_numpy()[:4]
        self.blocks: dict[object, Block] = {}

    @cached_property
    def flips(self) -> dict[int, tuple[int, ...]]:
        """For each qubit, the signs that I, X, Z and Y flip."""
        parts = zip(self.qubits, _columns(self.zs), _columns(self.xs), strict=True)
        return {qubit: (0, x, z, x ^ z) for qubit, x, z in parts}


class Shapes:
    """Makes each shape once.

    Most ancillas are reset before each use, and what they hold until then would only keep equal
    states apart. So a measured ancilla is forgotten, unless it is among the `kept`.
    """

    def __init__(self, rule: Rule, kept: set[int]) -> None:
        self._known: dict[tuple[object, ...], Shape] = {}
        self._kept, self._forgotten = kept, set[int]()
        kept.update(rule.qubits)
        self.start = self.state_of(rule.start(), rule.qubits, set())

    def state_of(
        self, simulator: stim.TableauSimulator, qubits: Sequence[int], measured: set[int]
    ) -> tuple[Shape, int]:
        self._forgotten |= (gone := measured - self._kept)
        live = [place for place, qubit in enumerate(qubits) if qubit not in gone]
        rows, signs = list[str](), 0
        for stabilizer in simulator.canonical_stabilizers():
            # A measured qubit has a canonical stabilizer to itself.
            if qubits[stabilizer.pauli_indices()[0]] not in gone:
                signs |= (stabilizer.sign == -1) << len(rows)
                letters = str(stabilizer)[1:]
                rows.append("".join(letters[place] for place in live) if gone else letters)
        held = tuple(qubits[place] for place in live)
        key = held, *rows
        if key not in self._known:
            self._known[key] = Shape(held, list(map(stim.PauliString, rows)))
        return self._known[key], signs

    def keep_unreset(self, shape: Shape, steps: Sequence[Step]) -> None:
        """A qubit that is new to the shape is taken to be 0, which is wrong if it was forgotten."""
        seen, unreset = set(shape.qubits), set[int]()
        for step in steps:
            if step.role != "idle":
                unreset.update(() if step.role == "reset" else set(step.qubits) - seen)
                seen.update(step.qubits)
        self._kept |= unreset
        if unreset & self._forgotten:
            raise Revived


class Block:
    """Steps on a shape. An *effect* has a bit for each result, and above those the signs.

    A random result is 0 under every effect but that of its coin.

    Attributes:
        shape: what the steps leave.
        constant, effects: with no fault, the outcome is `constant ^ effects[signs]`.
        reading, linear: the results and the signs of `effects`, apart.
        coins: the effect of each random result that matters, with its number as `steps` gives it.
        parts: for each step, the effect of each bit of an atom's code.
    """

    def __init__(
        self, shapes: Shapes, shape: Shape, steps: tuple[Step, ...], *, last: bool = False
    ) -> None:
        """Of the `last` block of a run, only the results are worked out."""
        self.steps, self.shape = steps, shape
        self.results = sum(step.role == "measure" for step in steps)
        self.coins: list[tuple[int, int]] = []
        self.parts: list[Sequence[int]] = []
        self.drawn: list[int] = []
        self._atoms: dict[Sites, list[tuple[int, int]]] = {}
        if all(step.gate in _FLIPS and step.qubits[0] in shape.flips for step in steps):
            self._only_flip(shape)
        else:
            shapes.keep_unreset(shape, steps)
            self._simulate(shapes, shape, last)

    def atoms(self, sites: Sites) -> list[tuple[int, int]]:
        """Each distinct effect of one fault, with an atom that has it."""
        if sites not in self._atoms:
            distinct: dict[int, int] = {}
            for index, step in enumerate(self.steps):
                if sites is None or sites(step):
                    for code, effect in enumerate(self.effects_at[index]):
                        distinct.setdefault(effect, STEP * index + code)
            self._atoms[sites] = [(effect, atom) for effect, atom in distinct.items() if effect]
        return self._atoms[sites]

    @cached_property
    def effects_at(self) -> list[list[int]]:
        """By step and code."""
        table = [[0] for _ in self.steps]
        for effects, parts in zip(table, self.parts, strict=True):
            for part in parts:
                effects += [effect ^ part for effect in effects]
        return table

    @cached_property
    def sites(self) -> list[int]:
        """The steps that can have a fault."""
        return [index for index, step in enumerate(self.steps) if step.codes]

    def _only_flip(self, shape: Shape) -> None:
        self.constant, self.effects = 0, identity(len(shape.qubits))
        self.reading, self.linear = linear((0,) * len(shape.qubits)), self.effects
        for step in self.steps:
            flips = shape.flips[step.qubits[0]]
            self.constant ^= flips[_FLIPS[step.gate]]
            self.parts.append(flips[1:3])

    def _simulate(self, shapes: Shapes, shape: Shape, last: bool) -> None:
        """One run of the tableau simulator, and a Pauli frame for each sign, coin and fault."""
        qubits = sorted({*shape.qubits, *(qubit for step in self.steps for qubit in step.qubits)})
        places = {qubit: place for place, qubit in enumerate(qubits)}
        held, count = [places[qubit] for qubit in shape.qubits], len(shape.qubits)
        simulator = stim.TableauSimulator()
        simulator.set_num_qubits(len(qubits))
        simulator.do_tableau(shape.tableau, held)
        width = count + sum(2 * len(step.qubits) + 1 for step in self.steps)
        frames = stim.FlipSimulator(
            batch_size=width, num_qubits=len(qubits), disable_stabilizer_randomization=True
        )
        for letter, flippers in zip("XZ", shape.flippers, strict=True):
            mask = np.zeros((len(qubits), width), bool)
            mask[held, :count] = flippers.T
            frames.broadcast_pauli_errors(pauli=letter, mask=mask)
        columns = itertools.count(count)

        def frame_of(pauli: Pairs) -> int:
            column = next(columns)
            for letter, place in pauli:
                frames.set_pauli_flip(letter, qubit_index=place, instance_index=column)
            return column

        shown, hidden, coins, misread, parts = list[int](), list[int](), [], [], []
        reference, measured = 0, set[int]()
        for index, named in enumerate(self.steps):
            step = named._replace(qubits=tuple(places[qubit] for qubit in named.qubits))
            if step.observable:
                observable, row = observable_of(step), frames.num_measurements
                value = simulator.peek_observable_expectation(observable)
                if not value:
                    coins.append((index, row, frame_of(_kickback(simulator, observable))))
                    simulator.postselect_observable(observable)
                frames.do(instruction_of(step._replace(gate="MPP" if step.qubits else "MPAD")))
                if step.role == "measure":
                    reference |= (value < 0) << len(shown)
                (shown if step.role == "measure" else hidden).append(row)
            if step.role != "measure":
                simulator.do(instruction := instruction_of(step))
                frames.do(instruction)
            bits = range(len(step.codes).bit_length())
            parts.append([frame_of(step.pauli(1 << bit)) for bit in bits])
            if step.role == "measure" and step.qubits:
                misread.append((row, parts[-1][0]))
            if step.role == "measure" and len(step.qubits) == 1:
                measured.update(named.qubits)
            elif step.role != "idle":
                measured.difference_update(named.qubits)

        xs, zs, flips = frames.to_numpy(output_xs=True, output_zs=True, output_measure_flips=True)[
            :3
        ]
        for row, column in misread:
            flips[row, column] = True
        signs, self.constant = np.zeros((0, width), bool), reference
        if not last:
            self.shape, reached = shapes.state_of(simulator, qubits, measured)
            live = [places[qubit] for qubit in self.shape.qubits]
            signs = (
                self.shape.xs @ np.float32(zs[live]) + self.shape.zs @ np.float32(xs[live])
            ) % 2 > 0
            self.constant |= reached << self.results
        table = np.vstack([flips, signs])
        for _, row, column in coins:
            others = table[row].copy()
            others[column] = False
            table[:, others] ^= table[:, [column]]
        effects = _columns(np.delete(table, hidden, axis=0))
        self.drawn = [STEP * index + COIN for index, _, _ in coins]
        self.coins = [(effects[c], STEP * i + COIN + 1) for i, _, c in coins if effects[c]]
        self.parts = [[effects[column] for column in each] for each in parts]
        self.effects = linear(tuple(effects[:count]))
        self.reading = linear(tuple(effect % (1 << self.results) for effect in effects[:count]))
        self.linear = linear(tuple(effect >> self.results for effect in effects[:count]))


@lru_cache(1 << 16)
def instruction_of(step: Step) -> stim.CircuitInstruction:
    return stim.Circuit("MPAD 0" if step.gate == "MPAD" else str(step))[0]


@lru_cache(1 << 16)
def observable_of(step: Step) -> stim.PauliString:
    letters = dict(zip(step.qubits, step.observable[1:], strict=True))
    return stim.PauliString(letters) * (-1 if step.observable[0] == "-" else 1)


def _kickback(simulator: stim.TableauSimulator, observable: stim.PauliString) -> Pairs:
    """A stabilizer that flips the result. It changes nothing before it, and is the coin after."""
    inverse = simulator.current_inverse_tableau()
    before = inverse(stim.PauliString(len(inverse)) * observable)
    stabilizer = inverse.inverse_z_output(before.pauli_indices("XY")[0], unsigned=True)
    return [("IXYZ"[stabilizer[place]], place) for place in stabilizer.pauli_indices()]


def _columns(table: NDArray[np.bool_]) -> list[int]:
    packed = np.packbits(table.T, axis=1, bitorder="little")
    return [int.from_bytes(column.tobytes(), "little") for column in packed]
