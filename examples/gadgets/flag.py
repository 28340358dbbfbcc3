"""Flag error correction of the Steane code, with one ancilla and one flag."""

import qecwitness as qw

FACES = [(0, 2, 4, 6), (1, 2, 5, 6), (3, 4, 5, 6)]
CODE = qw.Code(["*".join(f"{basis}{i}" for i in face) for basis in "XZ" for face in FACES])
ANCILLA, FLAG = 7, 8


def measure(q, basis, face, flagged=False):
    q.reset_x(ANCILLA)
    q.reset(FLAG)
    for turn, qubit in enumerate(face):
        if flagged and turn in (1, 3):
            q.cx(ANCILLA, FLAG)
        (q.cx if basis == "X" else q.cz)(ANCILLA, qubit)
    q.h(ANCILLA)
    return q.measure(ANCILLA), q.measure(FLAG)


def repair(q, basis, hook):
    """Removes errors of this basis. A raised flag makes the two-qubit `hook` a suspect."""
    other = "Z" if basis == "X" else "X"
    syndrome = [measure(q, other, face)[0] for face in FACES]
    for error in [hook, *([qubit] for qubit in range(7))]:
        if syndrome == [len({*error} & {*face}) == 1 for face in FACES]:
            (q.x if basis == "X" else q.z)(*error)
            return


def correct(q, hook_starts=2):
    for basis in "XZ":
        for face in FACES:
            fired, flagged = measure(q, basis, face, flagged=True)
            if fired or flagged:
                for each in "XZ":
                    repair(q, each, face[hook_starts:] if flagged and each == basis else ())
                return


gadget = qw.Gadget(CODE, correct)
# The flag's hook is taken to be the face's last qubit, where it is the last two.
wrong_hook = qw.Gadget(CODE, lambda q: correct(q, hook_starts=3))
