"""Subjects and models for everywhere.py, which nothing in qecwitness was tuned to."""

import heapq

import numpy as np
import pymatching
import stim
from scipy.linalg import block_diag

import qecwitness as qw


def slow_decoder(dem):
    """Matching, after a pure-Python Dijkstra from every detection event."""
    matcher, links = pymatching.Matching(dem), {}
    for u, v, edge in matcher.edges():
        if v is not None:
            links.setdefault(u, []).append((v, edge["weight"]))
            links.setdefault(v, []).append((u, edge["weight"]))

    def decode(events):
        for start in events.nonzero()[0].tolist():
            heap, seen = [(0, start)], set()
            while heap:
                cost, node = heapq.heappop(heap)
                if node not in seen:
                    seen.add(node)
                    for other, weight in links.get(node, ()):
                        heapq.heappush(heap, (cost + weight, other))
        return matcher.decode(events)

    return decode


def toric_model(size):
    """Data and measurement errors for `size` rounds, with no boundary and two observables."""

    def node(x, y):
        return y % size * size + x % size

    cells = [(x, y) for y in range(size) for x in range(size)]
    data = [
        f"error(0.004) D{node(x, y)} D{node(x + 1 - down, y + down)}"
        + f" L{down}" * ((x, y)[down] == 0)
        for x, y in cells
        for down in (0, 1)
    ]
    flips = [f"error(0.006) D{d} D{d + size * size}" for d in range(size * size)]
    body = "\n".join([*data, *flips, f"shift_detectors {size * size}"])
    return stim.DetectorErrorModel("\n".join([f"repeat {size} {{", body, "}", *data]))


def toric_matrix(size):
    """The checks and logicals of one basis, as `CheckMatrix` takes them."""
    ring = np.eye(size, dtype=np.uint8) ^ np.roll(np.eye(size, dtype=np.uint8), 1, axis=1)
    same, first, every = np.eye(size, dtype=np.uint8), np.eye(1, size), np.ones((1, size))
    logicals = block_diag(np.kron(first, every), np.kron(every, first)).astype(np.uint8)
    return {"checks": np.hstack([np.kron(ring, same), np.kron(same, ring)]), "logicals": logicals}


def toric_pipeline(distance):
    """Measures with one ancilla, decodes X errors by matching, and applies the correction."""
    code = qw.families.toric(distance)
    plaquettes = [i for i, support in enumerate(code.supports) if support[0][0] == "Z"]
    matrix = np.zeros((len(plaquettes), code.num_qubits), np.uint8)
    for row, check in enumerate(plaquettes):
        matrix[row, [qubit for _, qubit in code.supports[check]]] = 1
    matcher, ancilla = pymatching.Matching(matrix), code.num_qubits

    def extract(q):
        record = []
        for support in code.supports:
            q.reset(ancilla)
            for pauli, qubit in support:
                (q.cx if pauli == "Z" else q.xcx)(qubit, ancilla)
            record.append(q.measure(ancilla))
        return record

    def decode(syndrome):
        flips = matcher.decode(np.array(syndrome, np.uint8)[plaquettes])
        return [("X", qubit) for qubit in np.flatnonzero(flips)]

    def recover(q, decision):
        for _, qubit in decision:
            q.x(qubit)

    return qw.Pipeline(code, "X", extract=extract, decode=decode, recover=recover)


small_toric, large_toric = toric_pipeline(5), toric_pipeline(31)
