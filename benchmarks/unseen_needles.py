"""Ten pipelines with one rare bug each, written without sight of how faults are searched for.

Each is in a different programming style, and is right when `buggy` is false. Fewer than one in a
million uniformly random faults within the promise hit a bug. The benchmark counts the bugs that
`qw.test` finds, and the sound forms that it flags.

    python benchmarks/unseen_needles.py
    python benchmarks/unseen_needles.py --check  # only check the needles, in plain Python
"""

import argparse
import base64
import random
import re
import struct
import zlib
from collections import deque
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, groupby
from operator import xor

import numpy as np
import pymatching
import stim
from scipy import ndimage

import qecwitness as qw


def lighter_chain(syndrome):
    """The positions of the lighter of the two errors that fit a repetition code's syndrome."""
    flips = list(accumulate(map(int, syndrome), xor, initial=0))
    minority = int(2 * sum(flips) < len(flips))
    return [qubit for qubit, flip in enumerate(flips) if flip == minority]


def decode_repetition(syndrome):
    return [("X", qubit) for qubit in lighter_chain(syndrome)]


def matching_decoder(code, weights=None):
    """Match the X and Z errors of a surface code separately."""
    halves = []
    for error, check in ("XZ", "ZX"):
        rows = [row for row, support in enumerate(code.supports) if support[0][0] == check]
        matrix = np.zeros((len(rows), code.num_qubits), dtype=np.uint8)
        for index, row in enumerate(rows):
            matrix[index, [qubit for _, qubit in code.supports[row]]] = 1
        halves.append((error, rows, pymatching.Matching.from_check_matrix(matrix, weights)))

    def decode(syndrome):
        bits = np.array(syndrome, dtype=np.uint8)
        return [
            (error, int(qubit))
            for error, rows, matching in halves
            for qubit in np.flatnonzero(matching.decode(bits[rows]))
        ]

    return decode


def slip_link(buggy: bool) -> qw.Pipeline:
    """Packed structs cross a serial line in SLIP frames."""
    code = qw.families.rotated_surface(13)
    packet = struct.Struct(">BH21s")
    end, esc = b"\xc0", b"\xdb"
    escapes = [(esc, esc + b"\xdd"), (end, esc + b"\xdc")]
    # Bug: undone in the order they were made, an escaped DB joins a DC that follows it.
    unescapes = escapes if buggy else escapes[::-1]

    def send(record):
        word = 0
        for bit in record:
            word = word << 1 | int(bit)
        frame = packet.pack(1, len(record), word.to_bytes(21, "big"))
        for plain, escaped in escapes:
            frame = frame.replace(plain, escaped)
        return frame + end

    def read(record):
        frame = send(record).removesuffix(end)
        for plain, escaped in unescapes:
            frame = frame.replace(escaped, plain)
        _, count, payload = packet.unpack(frame)
        word = int.from_bytes(payload, "big")
        return [word >> shift & 1 for shift in reversed(range(count))]

    return qw.Pipeline(code, max_weight=6, read=read, decode=matching_decoder(code))


def text_console(buggy: bool) -> qw.Pipeline:
    """An instrument answers with lines of base64, which regular expressions take apart."""
    code = qw.families.repetition(121)
    # Bug: with no anchor, a payload that spells the word is taken for a failed readout.
    failure = re.compile(r"ERROR" if buggy else r"^ERROR\b")
    data = re.compile(r"DATA (?P<count>\d+),(?P<payload>[A-Za-z0-9+/=]+)\r\n")

    def query(record):
        text = "".join("1" if bit else "0" for bit in record)
        payload = bytes(int(byte, 2) for byte in re.findall(r".{8}", text))
        return f"DATA {len(text)},{base64.b64encode(payload).decode()}\r\n"

    def read(record):
        line = query(record)
        if failure.search(line):
            return [0] * code.num_checks
        fields = data.fullmatch(line)
        text = "".join(f"{byte:08b}" for byte in base64.b64decode(fields["payload"]))
        return [int(digit) for digit in text[: int(fields["count"])]]

    return qw.Pipeline(code, errors="X", max_weight=60, read=read, decode=decode_repetition)


def run_length_pulses(buggy: bool) -> qw.Pipeline:
    """Corrections reach the pulse sequencer as bursts: a first qubit and a five-bit length."""
    code = qw.families.repetition(99)
    # Bug: five bits hold 31 at most, so a burst of 32 is played as one of none.
    longest = 32 if buggy else 31

    def assemble(qubits):
        for _, group in groupby(enumerate(sorted(qubits)), key=lambda item: item[1] - item[0]):
            run = [qubit for _, qubit in group]
            for offset in range(0, len(run), longest):
                yield run[offset] << 5 | min(longest, len(run) - offset) & 0x1F

    def recover(q, decision):
        for word in assemble(qubit for _, qubit in decision):
            first, length = word >> 5, word & 0x1F
            for qubit in range(first, first + length):
                q.x(qubit)

    return qw.Pipeline(code, errors="X", max_weight=49, decode=decode_repetition, recover=recover)


def crc_cache(buggy: bool) -> qw.Pipeline:
    """The answers to the commonest syndromes are cached under their CRC-32."""
    code = qw.families.repetition(65)

    def pack(syndrome):
        return sum(int(bit) << index for index, bit in enumerate(syndrome)).to_bytes(8, "little")

    cache = {}
    for qubit in range(code.num_qubits):
        answer = (("X", qubit),)
        packed = pack(code.syndrome(answer))
        cache[zlib.crc32(packed)] = packed, answer

    def decode(syndrome):
        packed = pack(syndrome)
        stored, answer = cache.get(zlib.crc32(packed), (None, None))
        # Bug: an equal CRC is taken for an equal syndrome.
        hit = stored is not None if buggy else stored == packed
        return answer if hit else decode_repetition(syndrome)

    return qw.Pipeline(code, errors="X", max_weight=32, decode=decode)


def event_fifo(buggy: bool) -> qw.Pipeline:
    """A scanner queues the checks that fired, for a bus that is free three ticks in four."""
    code = qw.families.repetition(91)
    # Bug: sized for the usual backlog, the queue drops its oldest event when it is full.
    depth = 8 if buggy else code.num_checks

    def read(record):
        fifo = deque(maxlen=depth)
        delivered = set()
        for tick, fired in enumerate(record):
            if fired:
                fifo.append(tick)
            if fifo and tick % 4 != 3:
                delivered.add(fifo.popleft())
        delivered.update(fifo)
        return [check in delivered for check in range(code.num_checks)]

    return qw.Pipeline(code, errors="X", max_weight=45, read=read, decode=decode_repetition)


def numpy_vectors(buggy: bool) -> qw.Pipeline:
    """A vectorised decoder skips quiet cycles."""
    code = qw.families.repetition(161)

    def read(record):
        return np.array(record, dtype=np.int8)

    def decode(syndrome):
        # Bug: a dot product keeps its type, so 128 defects or more come out negative.
        energy = syndrome @ syndrome if buggy else np.count_nonzero(syndrome)
        if energy < 1:
            return []
        flips = np.concatenate([[0], np.cumsum(syndrome) % 2])
        if flips.mean() > 0.5:
            flips = 1 - flips
        return [("X", qubit) for qubit in np.flatnonzero(flips).tolist()]

    return qw.Pipeline(code, errors="X", max_weight=80, read=read, decode=decode)


def scipy_burst_veto(buggy: bool) -> qw.Pipeline:
    """Image morphology spots the solid patch of a cosmic ray, and gives up on that cycle."""
    distance = 9
    code = qw.families.rotated_surface(distance)
    match = matching_decoder(code)
    bulk = [check for check, support in enumerate(code.supports) if len(support) == 4]
    corners = [min(qubit for _, qubit in code.supports[check]) for check in bulk]
    pixels = np.divmod(corners, distance)
    # Bug: four Y errors, which the code corrects, are enough to light sixteen checks.
    patch = np.ones((4, 4) if buggy else (5, 5), dtype=bool)

    def decode(syndrome):
        image = np.zeros((distance - 1, distance - 1), dtype=bool)
        image[pixels] = np.array(syndrome, dtype=bool)[bulk]
        if ndimage.binary_erosion(image, patch).any():
            return None
        return match(syndrome)

    return qw.Pipeline(code, max_weight=4, decode=decode)


def calibrated_matching(buggy: bool) -> qw.Pipeline:
    """PyMatching does the decoding, with weights from each qubit's measured error rate."""
    code = qw.families.rotated_surface(13)
    rates = np.full(code.num_qubits, 1e-3)
    rates[[5, 18, 31, 44, 57, 70, 83]] = 3e-3  # These share a noisy control line.
    weights = np.log((1 - rates) / rates)
    # Bug: with no floor, the seven noisy qubits together weigh less than six others.
    if not buggy:
        weights = np.maximum(weights, 0.9 * weights.max())
    return qw.Pipeline(code, errors="X", max_weight=6, decode=matching_decoder(code, weights))


@dataclass(frozen=True)
class Block:
    """One row of a generalised Shor code."""

    qubits: range
    checks: slice
    majority: int

    def flipped(self, syndrome):
        parities = accumulate(map(int, syndrome[self.checks]), xor, initial=0)
        dissent = {qubit for qubit, odd in zip(self.qubits, parities, strict=True) if odd}
        return set(self.qubits) - dissent if len(dissent) >= self.majority else dissent


@dataclass(frozen=True)
class ShorDecoder:
    blocks: tuple[Block, ...]
    phase_checks: slice

    def decode(self, syndrome):
        flips = [("X", qubit) for block in self.blocks for qubit in block.flipped(syndrome)]
        signs = lighter_chain(syndrome[self.phase_checks])
        return flips + [("Z", self.blocks[index].qubits[0]) for index in signs]


def dataclass_blocks(buggy: bool) -> qw.Pipeline:
    """Dataclasses model the blocks of a Shor code, and each block takes its own vote."""
    size = 13
    # Bug: six of thirteen is not a majority.
    majority = size // 2 if buggy else size // 2 + 1
    checks, blocks = [], []
    for first in range(0, size * size, size):
        qubits = range(first, first + size)
        blocks.append(Block(qubits, slice(len(checks), len(checks) + size - 1), majority))
        checks += [f"Z{qubit}*Z{qubit + 1}" for qubit in qubits[:-1]]
    decoder = ShorDecoder(tuple(blocks), slice(len(checks), None))
    for first in range(0, size * (size - 1), size):
        checks.append("*".join(f"X{qubit}" for qubit in range(first, first + 2 * size)))
    return qw.Pipeline(qw.Code(checks), max_weight=6, decode=decoder.decode)


def bch_algebra(buggy: bool) -> qw.Pipeline:
    """Berlekamp-Massey and a Chien search decode the [[127, 29, 15]] quantum BCH code."""
    n, m, t = 127, 7, 7
    exp = [1]
    for _ in range(n - 1):
        doubled = exp[-1] << 1
        exp.append(doubled ^ 0b10001001 if doubled >> m else doubled)
    log = {value: power for power, value in enumerate(exp)}
    matrix = np.array(
        [
            [exp[odd * qubit % n] >> bit & 1 for qubit in range(n)]
            for odd in range(1, 2 * t, 2)
            for bit in range(m)
        ]
    )
    # Bug: the test for a clean word dates from a version that corrected three errors.
    tested = 3 if buggy else t

    def mul(a, b):
        return exp[(log[a] + log[b]) % n] if a and b else 0

    def locator(sums):
        current, previous = [1] + [0] * 2 * t, [1] + [0] * 2 * t
        degree, last = 0, 1
        for step in range(2 * t):
            previous = [0, *previous[:-1]]
            miss = reduce(xor, (mul(current[i], sums[step - i]) for i in range(degree + 1)))
            if miss:
                scale = exp[(log[miss] - log[last]) % n]
                updated = [a ^ mul(scale, b) for a, b in zip(current, previous, strict=True)]
                if 2 * degree <= step:
                    previous, degree, last = current, step + 1 - degree, miss
                current = updated
        return current[: degree + 1]

    def decode(syndrome):
        bits = syndrome[m * t :]
        odd = [sum(int(bits[m * row + bit]) << bit for bit in range(m)) for row in range(t)]
        if not any(odd[:tested]):
            return []
        sums = []
        for power in range(1, 2 * t + 1):
            if power % 2:
                sums.append(odd[power // 2])
            else:
                sums.append(mul(sums[power // 2 - 1], sums[power // 2 - 1]))
        terms = [(i, log[value]) for i, value in enumerate(locator(sums)) if value]
        return [
            ("X", qubit)
            for qubit in range(n)
            if not reduce(xor, [exp[(power - i * qubit) % n] for i, power in terms])
        ]

    return qw.Pipeline(qw.Code.css(matrix, matrix), errors="X", max_weight=t, decode=decode)


slip_link_buggy = slip_link(True)
slip_link_sound = slip_link(False)
text_console_buggy = text_console(True)
text_console_sound = text_console(False)
run_length_pulses_buggy = run_length_pulses(True)
run_length_pulses_sound = run_length_pulses(False)
crc_cache_buggy = crc_cache(True)
crc_cache_sound = crc_cache(False)
event_fifo_buggy = event_fifo(True)
event_fifo_sound = event_fifo(False)
numpy_vectors_buggy = numpy_vectors(True)
numpy_vectors_sound = numpy_vectors(False)
scipy_burst_veto_buggy = scipy_burst_veto(True)
scipy_burst_veto_sound = scipy_burst_veto(False)
calibrated_matching_buggy = calibrated_matching(True)
calibrated_matching_sound = calibrated_matching(False)
dataclass_blocks_buggy = dataclass_blocks(True)
dataclass_blocks_sound = dataclass_blocks(False)
bch_algebra_buggy = bch_algebra(True)
bch_algebra_sound = bch_algebra(False)

# Only `check` may read these: a pipeline that did would give its needle away.
TRIGGERS = {
    "slip_link": [("X", q) for q in (129, 141, 144, 147, 150, 152)],
    "text_console": [("X", q) for q in (4, 5, 6, 7, 12, 13, 18, 19, 20, 22, 26, 27, 28, 29)],
    "run_length_pulses": [("X", q) for q in range(20, 52)],
    "crc_cache": [
        ("X", q) for q in (7, 8, 9, 11, 12, 13, 14, 15, 16, 21, 23, 24, 26, 27, 29, 30, 32)
    ],
    "event_fifo": [("X", q) for q in range(1, 36, 2)],
    "numpy_vectors": [("X", q) for q in range(1, 128, 2)],
    "scipy_burst_veto": [("Y", q) for q in (30, 32, 48, 50)],
    "calibrated_matching": [("X", q) for q in range(96, 169, 13)],
    "dataclass_blocks": [("X", q) for q in range(53, 59)],
    "bch_algebra": [("X", q) for q in (0, 1, 2, 31, 32, 62, 103)],
}


class Frame:
    """The Pauli error on the data, which stands in for `q`."""

    def __init__(self, num_qubits):
        self.error = stim.PauliString(num_qubits)

    def apply(self, pairs):
        for pauli, qubit in pairs:
            self.error *= stim.PauliString(f"{pauli}{qubit}")

    def x(self, qubit):
        self.apply([("X", qubit)])


def outcome(pipeline, fault):
    """Run the stages on one fault, and say "right" or how they went wrong."""
    code = pipeline.code
    syndrome = code.syndrome(fault)
    frame = Frame(code.num_qubits)
    frame.apply(fault)
    try:
        register = (pipeline.read or tuple)(list(syndrome))
    except struct.error:
        return "crash"
    if tuple(map(bool, register)) != tuple(syndrome):
        return "wrong syndrome"
    decision = pipeline.decode(register)
    if decision is None:
        return "unhandled"
    (pipeline.recover or Frame.apply)(frame, decision)
    if not all(map(frame.error.commutes, code.checks)):
        return "checks left violated"
    if not all(map(frame.error.commutes, [*code.logical_x, *code.logical_z])):
        return "logical error"
    return "right"


def check(samples=48):
    rng = random.Random(0)
    for name, trigger in TRIGGERS.items():
        buggy, sound = globals()[f"{name}_buggy"], globals()[f"{name}_sound"]
        assert len(trigger) <= sound.max_weight, name
        assert all(pauli in sound.errors for pauli, _ in trigger), name
        broken = outcome(buggy, trigger)
        assert broken != "right", name
        assert outcome(sound, trigger) == "right", name
        for sample in range(samples):
            # Half are as heavy as the promise allows, where a decoder has least to spare.
            weight = sound.max_weight if sample % 2 else rng.randint(0, sound.max_weight)
            qubits = rng.sample(range(sound.code.num_qubits), weight)
            fault = [(rng.choice(sound.errors), qubit) for qubit in qubits]
            assert outcome(sound, fault) == "right", (name, fault)
        print(
            f"{name:20} {sound.code.num_qubits:3} qubits, "
            f"trigger of weight {len(trigger):2} <= {sound.max_weight:2}: {broken}"
        )
    print(f"All {len(TRIGGERS)} sound forms handle their trigger and {samples} random faults.")


def report(target, **options):
    """Test one pipeline, print how it went, and say whether it has findings."""
    run = qw.test(f"{__file__}:{target}", **options)
    kinds = ", ".join(finding.kind for finding in run.findings) or "-"
    print(f"{target:26} {run.status:12} {kinds:24} {run.seconds:7.2f} s", flush=True)
    return bool(run.findings)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="only check the needles")
    arguments = parser.parse_args()
    check()
    if arguments.check:
        return
    found = flagged = 0
    for name in TRIGGERS:
        found += report(f"{name}_buggy", first=True)
        flagged += report(f"{name}_sound", seconds=2)
    print(
        f"Found {found} of {len(TRIGGERS)} bugs; flagged {flagged} of {len(TRIGGERS)} sound forms."
    )


if __name__ == "__main__":
    main()
