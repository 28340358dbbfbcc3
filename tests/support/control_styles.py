"""Rare bugs in the styles of control software, most of them behind calls that have no model.

`NEEDLES` maps a name to a pipeline that drops its correction when the function of that name holds.
Run as a script, it probes each in this process, which that rewrites, and prints the probes it took.
"""

import array
import base64
import collections
import contextlib
import ctypes
import dataclasses
import enum
import functools
import io
import itertools
import json
import re
import struct
import sys
import tempfile
import zlib

import numpy as np
import scipy.ndimage
from needles import numpy_decoder

import qecwitness as qw

CHAIN, SURFACE = qw.families.repetition(129), qw.families.rotated_surface(11)
ROWS = [k for k, support in enumerate(SURFACE.supports) if support[0][0] == "Z"]
MARKER = 0xC0DE_5A17
NEEDLES = {}


@functools.cache
def matching():
    import pymatching

    checks = np.zeros((len(ROWS), 121), np.uint8)
    for row, check in enumerate(ROWS):
        checks[row, [qubit for _, qubit in SURFACE.supports[check]]] = 1
    return pymatching.Matching.from_check_matrix(checks)


def needle(code=CHAIN, max_weight=None):
    def register(trigger):
        def decode(syndrome):
            if not any(syndrome):
                return []
            bits = np.array(syndrome, np.uint8)
            flips = numpy_decoder(bits) if code is CHAIN else matching().decode(bits[ROWS])
            if trigger(bits, flips):
                return []
            return [("X", qubit) for qubit in np.flatnonzero(flips)]

        NEEDLES[trigger.__name__] = qw.Pipeline(code, "X", max_weight, decode=decode)
        return trigger

    return register


def packed(bits):
    return np.packbits(bits).tobytes()


def text(bits):
    return "".join(map(str, bits.tolist()))


@needle()
def unpacked_word(s, flips):
    return struct.unpack(">4I", packed(s))[2] == MARKER


@needle()
def signed_word(s, flips):
    return -0x2152_4111 in array.array("i", packed(s))


@needle()
def checksum(s, flips):
    return zlib.crc32(packed(s)) == MARKER


@needle()
def checksum_of_a_field(s, flips):
    data = packed(s)
    return zlib.crc32(data[:12]).to_bytes(4, "big") == data[12:]


@needle(SURFACE)
def checksum_of_a_light_fault(s, flips):
    return zlib.crc32(packed(flips)) == LIGHT_CHECKSUM


LIGHT_CHECKSUM = zlib.crc32(packed(np.isin(np.arange(121), [14, 38, 60, 85, 107])))


@needle()
def hex_text(s, flips):
    return packed(s).hex().upper().startswith("C0DE5A17", 8)


@needle()
def base64_text(s, flips):
    return b"QUVDdw" in base64.b64encode(packed(s))


@needle()
def stuffed_bytes(s, flips):
    return len(packed(s).replace(b"\x7d\x5e\x7d\x5d", b"\x7e")) < 16


@needle()
def regular_expression(s, flips):
    return re.search("(110){6}.{4}(1001){4}", text(s))


@needle()
def unpadded_binary(s, flips):
    return "1110010111011000101011110011" in bin(int.from_bytes(packed(s), "big"))


@needle()
def table_of_commands(s, flips):
    return {b"\xa5\x5a\xc3\x3c": "reset", b"\x12\x34\x56\x78": "halt"}.get(packed(s)[4:8])


@needle()
def nested_fields(s, flips):
    kind, _, address, length = struct.unpack("<HHII4x", packed(s))
    return kind == 0xBEEF and address == MARKER and length & 0xFFF == 0xABC


@needle()
def flags_tested_late(s, flips):
    words = struct.unpack("<4I", packed(s))
    opens, closes = words[0] == MARKER, words[3] == 0x0BAD_F00D
    return opens & closes


@needle()
def byte_by_byte(s, flips):
    state, stream = 0, io.BytesIO(packed(s))
    while state < 4 and (byte := stream.read(1)):
        state = state + 1 if byte[0] == b"\xb5\x62\x9d\x47"[state] else 0
    return state == 4


@needle()
def bit_by_bit(s, flips):
    bits = json.loads(json.dumps(s.tolist()))
    return all(bits[40 + place] == MARKER >> place & 1 for place in range(32))


@needle()
def matched_header(s, flips):
    match struct.unpack(">HHH10x", packed(s)):
        case (0xFACE, _, 0xB00C):
            return True
    return False


@dataclasses.dataclass
class Header:
    source: int
    target: int


@needle()
def equal_headers(s, flips):
    return Header(*struct.unpack("8xHH4x", packed(s))) == Header(0xA1B2, 0xC3D4)


class Register(ctypes.Structure):
    _fields_ = [("low", ctypes.c_uint64, 11), ("status", ctypes.c_uint64, 30)]


@needle()
def decimal_text(s, flips):
    return str(struct.unpack(">4I", packed(s))[1]) == "3141592653"


Command = enum.IntEnum("Command", {"RESET": MARKER, "HALT": 0x7E57_AB1E})


@needle()
def enumerated_command(s, flips):
    with contextlib.suppress(ValueError):
        return Command(struct.unpack(">4I", packed(s))[1])
    return False


@needle()
def comparison_in_compiled_code(s, flips):
    words = iter(functools.partial(io.BytesIO(packed(s)).read, 4), b"")
    return len([*itertools.takewhile(b"\xca\xfe\xba\xbe".__ne__, words)]) < 4


@functools.cache
def is_idle(word):
    return zlib.crc32(word) == MARKER


@needle()
def cached_helper(s, flips):
    return any(is_idle(packed(s)[at : at + 4]) for at in range(0, 16, 4))


@needle()
def single_precision(s, flips):
    return (np.frombuffer(packed(s), ">f4") == -999.25).any()


@needle()
def bit_field(s, flips):
    return not Register.from_buffer_copy(packed(s)).status ^ 0x2B3C_4D5E


@needle()
def shift_register(s, flips):
    window, wanted = collections.deque(maxlen=32), [MARKER >> k & 1 for k in range(32)]
    for bit in json.loads(json.dumps(s.tolist())):
        window.append(bit)
        if list(window) == wanted:
            return True
    return False


@needle()
def correlation(s, flips):
    pattern = np.array([1 if MARKER >> k & 1 else -1 for k in range(32)])
    return np.correlate(2.0 * s - 1, pattern).max() > 31.5


@needle()
def long_run(s, flips):
    return any(bit and len(list(run)) > 36 for bit, run in itertools.groupby(s.tolist()))


@needle()
def saturated_run(s, flips):
    labels, _ = scipy.ndimage.label(s)
    sizes = np.bincount(labels)[1:]
    return np.minimum(sizes, 31).sum() != s.sum()


@needle(max_weight=10)
def full_row(s, flips):
    return s.reshape(8, 16).sum(axis=1).max() >= 15


@needle(max_weight=8)
def hot_module(s, flips):
    modules = collections.Counter(k // 16 for k in itertools.compress(range(128), s))
    return modules.most_common(1)[0][1] > 13


@needle(max_weight=6)
def given_checks(s, flips):
    return {9, 33, 58, 90, 117} <= set(itertools.compress(range(128), s.tolist()))


@needle(max_weight=8)
def soft_weight(s, flips):
    return float(np.exp(-(((np.arange(128) - 77) / 9) ** 2)) @ s) > 11.0


@needle(SURFACE)
def row_of_a_correction(s, flips):
    return (flips.reshape(11, 11) @ (1 << np.arange(11)) == 0x4A9).any()


@needle(SURFACE)
def column_of_a_correction(s, flips):
    return flips.reshape(11, 11)[::2, 6].sum() > 4


@needle(SURFACE)
def qubits_of_a_correction(s, flips):
    return flips[13] and flips[47] and flips[75] and flips[104]


@needle(max_weight=6)
def gaps_in_a_correction(s, flips):
    return np.diff(np.flatnonzero(flips)).tolist() == [7, 19, 3, 31]


@needle(max_weight=8)
def full_buffer(s, flips):
    banks = [collections.deque(maxlen=6) for _ in range(16)]
    for qubit in np.flatnonzero(flips):
        banks[qubit % 16].append(qubit)
    return bool(np.setdiff1d(np.flatnonzero(flips), [*itertools.chain(*banks)]).size)


@needle(SURFACE)
def cluster_of_a_correction(s, flips):
    labels, count = scipy.ndimage.label(flips.reshape(11, 11))
    return any(np.sum(labels == label + 1) > 4 for label in range(count))


def probes_needed(pipeline, seed, most):
    from qecwitness.pipelines.concolic.prober import Prober
    from qecwitness.pipelines.faults import FaultSpace
    from qecwitness.pipelines.runner import Runner

    space = FaultSpace.of(pipeline)
    runner = Runner(pipeline, space, memoryview(np.zeros(2, np.int64)))
    promise = pipeline.max_weight or (64 if pipeline.code is CHAIN else 5)
    with tempfile.NamedTemporaryFile() as running:
        running.truncate(4 * promise + 4)
        reply = Prober(runner, space, promise, seed, running.name).probe(most, np.inf)
    assert all(len(fault) <= promise for fault in reply["faults"])
    return reply["runs"] if reply["failed"] else None


if __name__ == "__main__":
    print(json.dumps({name: probes_needed(NEEDLES[name], 0, 12_000) for name in sys.argv[1:]}))
