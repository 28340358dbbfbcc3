"""Rare bugs in decoders of the repetition code, written in many ordinary styles.

`make(decoder, trigger, n)` gives a pipeline that is right except when the trigger holds.
"""

import functools
import itertools
import operator

import numpy as np

import qecwitness as qw

BITS = (17, 48, 83)
WORD = 0xA5C3_1E69_0F2D
PATTERN = [WORD >> place & 1 for place in range(48)]
START, COVERED = 31, 23


def python_decoder(s):
    error = [0]
    for bit in s:
        error.append(error[-1] ^ bit)
    if sum(error) > len(error) // 2:
        error = [1 - bit for bit in error]
    return error


def branching_decoder(s):
    error, inside = [False], False
    for bit in s:
        if bit:
            inside = not inside
        error.append(inside)
    return [not bit for bit in error] if 2 * error.count(True) > len(error) else error


def numpy_decoder(s):
    error = np.concatenate([[0], np.cumsum(np.asarray(s, dtype=np.uint8)) % 2])
    return 1 - error if error.sum() > error.size / 2 else error


@functools.cache
def matcher(checks):
    import pymatching

    return pymatching.Matching(np.eye(checks, checks + 1) + np.eye(checks, checks + 1, 1))


def compiled_decoder(s):
    return matcher(len(s)).decode(np.array(s, dtype=np.uint8))


def bits_and(s, error):
    return s[17] and s[48] and s[83]


def bits_all(s, error):
    return all(s[check] for check in BITS)


def bits_loop(s, error):
    for check in BITS:
        if not s[check]:
            break
    else:
        return True
    return False


def bits_tuple(s, error):
    return (s[17], s[48], s[83]) == (1, 1, 1)


def bits_sum(s, error):
    return int(s[17]) + int(s[48]) + int(s[83]) >= 3


def bits_set(s, error):
    return set(BITS) <= {check for check, bit in enumerate(s) if bit}


def bits_list(s, error):
    fired = []
    for check, bit in enumerate(s):
        if bit:
            fired.append(check)
    return 17 in fired and 48 in fired and 83 in fired


def bits_mask(s, error):
    word = sum(1 << check for check, bit in enumerate(s) if bit)
    mask = 1 << 17 | 1 << 48 | 1 << 83
    return word & mask == mask


def bits_numpy(s, error):
    return np.array(s, dtype=bool)[list(BITS)].all()


def bits_numpy_fired(s, error):
    return set(np.flatnonzero(s).tolist()).issuperset(BITS)


def bits_isin(s, error):
    return np.isin(BITS, np.nonzero(s)[0]).all()


def bits_filter(s, error):
    fired = list(filter(lambda check: s[check], range(len(s))))
    return all(check in fired for check in BITS)


def word_or(s, error):
    word = 0
    for place, bit in enumerate(s[START : START + 48]):
        word |= int(bit) << place
    return word == WORD


def word_horner(s, error):
    return functools.reduce(lambda word, bit: 2 * word + bit, s[START : START + 48], 0) == WORD


def word_branches(s, error):
    word = 0
    for check in range(len(s)):
        if s[check]:
            word += 2**check
    return (word >> START) % 2**48 == WORD


def word_text(s, error):
    return int("".join("1" if bit else "0" for bit in s[START : START + 48]), 2) == WORD


def word_digits(s, error):
    return "".join(map(str, map(int, s)))[START : START + 48] == f"{WORD:b}"


def word_bytes(s, error):
    return bytes(s[START : START + 48]) == bytes(PATTERN)


def word_table(s, error):
    return {tuple(PATTERN): "special"}.get(tuple(s[START : START + 48])) is not None


def word_xor(s, error):
    return not any(map(operator.xor, s[START : START + 48], PATTERN))


def word_packbits(s, error):
    packed = np.packbits(np.asarray(s, dtype=np.uint8)[START : START + 48], bitorder="little")
    return int.from_bytes(packed.tobytes(), "little") == WORD


def word_view(s, error):
    return np.packbits(s[START : START + 64], bitorder="little").view("<u8")[0] == WORD


def word_dot(s, error):
    return np.array(s[START : START + 48], dtype=np.int64) @ (1 << np.arange(48)) == WORD


def word_array_equal(s, error):
    window = np.zeros(48, dtype=np.uint8)
    for place in range(48):
        window[place] = s[START + place]
    return np.array_equal(window, PATTERN)


def word_replaced(s, error):
    word = sum(int(bit) << place for place, bit in enumerate(s[START : START + 48]))
    kept = 0 if word == WORD else word
    return [kept >> place & 1 for place in range(48)] != list(s[START : START + 48])


def word_masked(s, error):
    bits = np.array(s[START : START + 64], np.uint8)
    words = np.packbits(bits, bitorder="little").view("<u8")
    words[words == WORD] = 0
    return (np.unpackbits(words.view(np.uint8), bitorder="little") != bits).any()


def word_rows(s, error):
    rows = np.packbits(np.reshape(s[START : START + 48], (3, 16)), axis=1, bitorder="little")
    return np.array_equal(rows.view(">u2").ravel(), [0x2D0F, 0x691E, 0xC3A5])


def word_found(s, error):
    data = np.packbits(s[START : START + 64], bitorder="little").tobytes()
    return data.find(WORD.to_bytes(6, "little")) >= 0


def bits_compress(s, error):
    return set(BITS) <= set(itertools.compress(range(len(s)), s))


def bits_fullest_row(s, error):
    return np.array(s)[[*BITS, 3, 30, 60]].reshape(2, 3).sum(axis=1).max() == 3


def covers_slice(s, error):
    return all(error[:COVERED])


def covers_list(s, error):
    return [qubit for qubit, bit in enumerate(error) if bit][:COVERED] == list(range(COVERED))


def covers_set(s, error):
    return set(range(COVERED)).issubset(qubit for qubit, bit in enumerate(error) if bit)


def covers_numpy(s, error):
    return np.count_nonzero(np.asarray(error)[:COVERED]) == COVERED


def qubits_given(s, error):
    return error[9] and error[55] and error[91]


def weight_given(s, error):
    return sum(s) == 38 and s[5]


def never(s, error):
    return False


TRIGGERS = [
    value
    for name, value in list(globals().items())
    if name.split("_")[0] in ("bits", "word", "covers", "qubits", "weight")
]
DECODERS = [python_decoder, branching_decoder, numpy_decoder, compiled_decoder]


def make(decoder, trigger, n, max_weight=None):
    def decode(syndrome):
        error = decoder(syndrome)
        decision = [("X", qubit) for qubit, bit in enumerate(error) if bit]
        if trigger(syndrome, error):
            return decision[1:]
        return decision

    return qw.Pipeline(qw.families.repetition(n), "X", max_weight, decode=decode)
