"""Every fault and every random result, one run of Stim each. It shares no code with the product."""

import itertools
import math

import stim


class TooLong(BaseException):
    pass


class TooManyCoins(Exception):
    pass


class Noisy:
    """Takes each choice from `script`, then the first option; and lists the scripts not taken."""

    def __init__(self, simulator, script, budget):
        self.simulator, self.script, self.budget = simulator, script, budget
        self.taken, self.others = [], []

    def choose(self, options):
        if len(self.taken) > 2000:
            raise TooLong
        if len(self.taken) < len(self.script):
            self.taken.append(self.script[len(self.taken)])
        else:
            self.others += [[*self.taken, other] for other in range(1, options)]
            self.taken.append(0)
        return self.taken[-1]

    def fault(self, options):
        choice = self.choose(options if self.budget else 1)
        self.budget -= bool(choice)
        return choice

    def depolarize(self, *qubits):
        choice = self.fault(4 ** len(qubits))
        for place, qubit in enumerate(qubits):
            if letter := choice >> 2 * place & 3:
                getattr(self.simulator, " xyz"[letter])(qubit)

    def collapse(self, qubit):
        if not self.simulator.peek_z(qubit):
            self.simulator.postselect_z(qubit, desired_value=bool(self.choose(2)))
        return self.simulator.measure(qubit)

    def measure(self, qubit):
        return self.collapse(qubit) != bool(self.fault(2))

    def measure_many(self, *qubits):
        return [self.measure(qubit) for qubit in qubits]

    def reset(self, *qubits):
        for qubit in qubits:
            if self.collapse(qubit) != bool(self.fault(2)):
                self.simulator.x(qubit)

    def reset_x(self, *qubits):
        self.reset(*qubits)
        self.simulator.h(*qubits)

    def __getattr__(self, name):
        def gate(*targets):
            width = 2 if name in ("cx", "cz") else 1
            for start in range(0, len(targets), width):
                getattr(self.simulator, name)(*targets[start : start + width])
                self.depolarize(*targets[start : start + width])

        return gate


def outcomes(run, simulator, budget):
    """The answer or exception, the state and the faults used, of every run."""
    scripts, coins = [[]], 0
    while scripts:
        if (coins := coins + (not budget)) > 64:
            raise TooManyCoins
        q = Noisy(simulator.copy(), scripts.pop(), budget)
        try:
            answer = run(q)
        except TooLong:
            answer, q.others = TimeoutError(), []
        except Exception as error:
            answer = error
        scripts += q.others
        yield answer, q.simulator, budget - q.budget


def errors(qubits, letters, most):
    for count in range(most + 1):
        for where in itertools.combinations(range(qubits), count):
            for which in itertools.product(letters, repeat=count):
                yield stim.PauliString(dict(zip(where, which, strict=True)))


def is_within(simulator, fixed, qubits, letters, most):
    values = [simulator.peek_observable_expectation(operator) for operator in fixed]
    if 0 in values:
        for value in (False, True):
            copy = simulator.copy()
            copy.postselect_observable(fixed[values.index(0)], desired_value=value)
            if not is_within(copy, fixed, qubits, letters, most):
                return False
        return True
    return any(
        all(error.commutes(op) == (value > 0) for op, value in zip(fixed, values, strict=True))
        for error in errors(qubits, letters, most)
    )


def lightest_for_preparation(run, fixed, t, strict):
    """`fixed` are all X or all Z."""
    size, lightest = max(map(len, fixed)), math.inf
    sides = [(p, [op for op in fixed if not op.pauli_indices(p)]) for p in "XZ"]
    for answer, state, used in outcomes(run, stim.TableauSimulator(), t):
        if isinstance(answer, Exception) or answer is False:
            fails = answer is not False or not used
        else:
            parts = [("XYZ", fixed)] if strict else sides
            fails = not all(is_within(state, ops, size, p, used) for p, ops in parts)
        lightest = min(lightest, used) if fails else lightest
    return lightest


def lightest_for_correction(run, code, t, strict, reference):
    """For a code with one logical qubit, which is entangled with the qubit `reference`."""
    size = code.num_qubits
    fixed = [*code.checks]
    for letter, logical in (("X", code.logical_x[0]), ("Z", code.logical_z[0])):
        fixed.append(stim.PauliString({reference: letter}) * logical)
    start = stim.TableauSimulator()
    start.set_state_from_stabilizers(
        [*fixed, *(stim.PauliString({i: "Z"}) for i in range(size, reference))]
    )

    def with_inputs(q):
        for qubit in range(size):
            q.depolarize(qubit)

    def step(states, function, budget):
        """Each state once, with the fewest faults; under None, those that fail."""
        reached = {}
        for key, (simulator, before, earlier) in states.items():
            runs = outcomes(function, simulator, budget and budget - before) if key else []
            for answer, state, used in runs if key else [(Exception(), None, 0)]:
                new = None if isinstance(answer, Exception) else str(state.canonical_stabilizers())
                if new not in reached or before + used + earlier < sum(reached[new][1:]):
                    reached[new] = state, before + used, earlier
        return reached

    if strict:
        inputs = step({"start": (start, 0, 0)}, with_inputs, t).values()
        return min(
            (
                before + used
                for simulator, before, _ in inputs
                for answer, state, used in outcomes(run, simulator, t - before)
                if isinstance(answer, Exception) or not is_within(state, fixed, size, "XYZ", used)
            ),
            default=math.inf,
        )
    states = {"start": (start, 0, 0)}
    for _ in range(2):
        for function, budget in [(with_inputs, t), (run, t)] * 2 + [(run, 0)]:
            states = step(states, function, budget)
        failing = [
            used + earlier
            for key, (state, used, earlier) in states.items()
            if not (key and is_within(state, fixed, size, "", 0))
        ]
        if failing:
            return min(failing)
        states = {key: (state, 0, used) for key, (state, used, _) in states.items() if used}
    return math.inf
