"""A NumPy decoder for 501 qubits that is wrong on one 40-bit pattern, which no sampling would hit.

qecwitness test examples/pipelines/needle.py:pipeline
"""

import numpy as np

import qecwitness as qw

code = qw.families.repetition(501)
SYNC_WORD = 0x1A_CF_FC_1D_55


def decode(syndrome):
    bits = np.asarray(syndrome, dtype=np.uint8)
    if int.from_bytes(np.packbits(bits[200:240]).tobytes(), "big") == SYNC_WORD:
        return []  # The bug: data that looks like a frame marker is dropped.
    error = np.concatenate([[0], np.cumsum(bits) % 2])
    if error.sum() > code.num_qubits / 2:
        error = 1 - error
    return [("X", qubit) for qubit in np.flatnonzero(error)]


pipeline = qw.Pipeline(code, errors="X", decode=decode)
