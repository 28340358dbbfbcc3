"""Libraries' decoders as their users hold them, sound and with one planted bug.

    python benchmarks/own_decoders.py CIRCUITS

It needs ldpc, chromobius and qldpc. The bug answers one random light fault with nothing.
"""

import sys
from pathlib import Path

import chromobius
import ldpc
import numpy as np
import pymatching
import qldpc
import sinter
import stim
from common import uniform_circuit

import qecwitness as qw


class Spoilt:
    def __init__(self, decode, syndrome):
        self._decode, self._syndrome = decode, syndrome

    def decode(self, syndrome):
        return self._decode(syndrome) * (not np.array_equal(syndrome, self._syndrome))


class SpoiltSinter(sinter.Decoder):
    def __init__(self, decoder, syndrome):
        self._decoder, self._syndrome = decoder, syndrome

    def compile_decoder_for_dem(self, *, dem):
        compiled = self._decoder.compile_decoder_for_dem(dem=dem)

        def decode(events):
            packed = np.packbits([events], axis=1, bitorder="little")
            return compiled.decode_shots_bit_packed(bit_packed_detection_event_data=packed)[0]

        return Spoilt(decode, self._syndrome)


def flipping_error(circuit, rng):
    """The syndrome of one likely error that flips the observable."""
    dem = circuit.detector_error_model().flattened()
    errors = [
        e for e in dem if e.type == "error" and e.targets_copy()[-1].is_logical_observable_id()
    ]
    errors = sorted(errors, key=lambda error: error.args_copy())[len(errors) // 2 :]
    lit = [target.val for target in errors[rng.integers(len(errors))].targets_copy()[:-1]]
    return np.isin(np.arange(dem.num_detectors), lit)


def cases(circuits, rng):
    chain = np.eye(4, 5) + np.eye(4, 5, 1)
    checks = np.hstack([np.kron(chain, np.eye(5)), np.kron(np.eye(4), chain.T)]).astype(np.uint8)
    matrix = qw.CheckMatrix(checks, np.arange(41) < 5)  # the hypergraph product [[41,1,5]]
    pair = checks[:, rng.choice(checks.shape[1], 2, replace=False)].sum(axis=1) % 2
    for name, decoder in {
        "ldpc's BP+OSD": ldpc.BpOsdDecoder(
            checks, error_rate=0.01, osd_method="osd_cs", osd_order=7
        ),
        "qLDPC's lookup decoder": qldpc.decoders.lookup(max_weight=2).build(checks),
    }.items():
        yield name, matrix, decoder, Spoilt(decoder.decode, pair), {}
    circuit = uniform_circuit(5)
    matching = pymatching.Matching(circuit.detector_error_model(decompose_errors=True))
    yield (
        "a live Matching",
        circuit,
        matching,
        Spoilt(matching.decode, flipping_error(circuit, rng)),
        {},
    )
    # Chromobius keeps only part of a colour code's distance, so it is promised single faults.
    circuit = stim.Circuit.from_file(circuits / "color_superdense_z_d5_si1000_p0.001.stim")
    decoders = chromobius.sinter_decoders()
    spoilt = SpoiltSinter(decoders["chromobius"], flipping_error(circuit, rng))
    yield "Chromobius", circuit, "chromobius:sinter_decoders", spoilt, {"max_weight": 1}


def main():
    for name, target, sound, spoilt, options in cases(Path(sys.argv[1]), np.random.default_rng(0)):
        print(name, qw.test(target, sound, seconds=3, **options), sep=": ")
        found = qw.test(target, spoilt, first=True, **options)
        print(f"  with the bug: {found.findings} in {found.seconds} s", flush=True)


if __name__ == "__main__":
    main()
