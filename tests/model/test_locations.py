"""A fault is placed at its likeliest channel, in the right round."""

import pytest
import stim

from qecwitness.model.faults import Atom
from qecwitness.model.locations import locate

FLIP = Atom((), (0,))


def three_rounds(noisy, *, one_by_one, coordinates, reset, ancillas, heralds):
    """Two checks on three qubits, and a flip of the observable at the start of one round."""
    lines, results, count = [], {}, 0
    for t in range(3):
        lines += ["X_ERROR(0.1) 9"] * (t + 1 == noisy)
        lines += ["HERALDED_ERASE(0) 0", "DETECTOR rec[-1]"] * heralds
        count += heralds
        for checks in ([0], [1]) if one_by_one else ([0, 1],):
            for check in checks:
                ancilla = ancillas[check]
                lines += [
                    f"CX {check} {ancilla} {check + 1} {ancilla}",
                    f"M{'R' * reset} {ancilla}",
                ]
                results[check, t], count = count, count + 1
            for check in checks:
                compared = [results.get((check, u)) for u in (t, t - 2 + reset)]
                looks = " ".join(f"rec[{r - count}]" for r in compared if r is not None)
                lines.append(f"DETECTOR{f'({check}, {t})' * coordinates} {looks}")
    return stim.Circuit("\n".join([*lines, "M 9", "OBSERVABLE_INCLUDE(0) rec[-1]"]))


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize("heralds", [0, 1])
@pytest.mark.parametrize(
    ("coordinates", "reset", "ancillas"),
    [(True, True, (3, 4)), (False, True, (3, 4)), (False, True, (3, 3)), (True, False, (3, 4))],
)
def test_rounds_do_not_depend_on_how_checks_are_grouped(
    one_by_one, heralds, coordinates, reset, ancillas
):
    style = {
        "one_by_one": one_by_one,
        "heralds": heralds,
        "coordinates": coordinates,
        "reset": reset,
    }
    circuits = [three_rounds(noisy, ancillas=ancillas, **style) for noisy in (1, 2, 3)]
    assert [locate(circuit, [FLIP])[0].round for circuit in circuits] == [1, 2, 3]


@pytest.mark.parametrize(
    ("noise", "place"),
    [
        ("X_ERROR(1e-6) 0\nTICK\nX_ERROR(0.02) 0\nM 0", "X0 at X_ERROR(0.02) 0"),
        ("DEPOLARIZE2(0.03) 0 1\nX_ERROR(0.02) 0\nM 0", "X0 at X_ERROR(0.02) 0"),
        ("DEPOLARIZE2(0.04) 0 1\nX_ERROR(0.02) 0\nM 0", "X0 at DEPOLARIZE2(0.04) 0 1"),
        ("PAULI_CHANNEL_1(0.001, 0, 0.5) 0\nM(0.01) 0", "flip of measurement 0 at M(0.01) 0"),
        ("PAULI_CHANNEL_1(0, 0.1, 0) 0\nM(0.01) 0", "Y0 at PAULI_CHANNEL_1(0, 0.1, 0) 0"),
        ("M 0\nMPAD(0.01) 0 1", "flip of measurement 2 at MPAD(0.01),"),
    ],
)
def test_the_likeliest_channel_is_named(noise, place):
    circuit = stim.Circuit(f"{noise}\nOBSERVABLE_INCLUDE(0) rec[-1]")
    assert str(locate(circuit, [FLIP])[0]).startswith(place)
