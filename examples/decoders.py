"""The forms that a decoder can take. Try one with:

qecwitness test examples/surface_d3.stim --decoder examples/decoders.py:make
"""

import numpy as np
import pymatching
import sinter


def make(dem):
    """Returns a function from one uint8 detector vector to one vector of observable flips."""
    return pymatching.Matching.from_detector_error_model(dem).decode


def make_with_a_bug(dem):
    """Forgets the last detector."""
    decode = make(dem)
    return lambda events: decode(np.pad(events[:-1], (0, 1)))


class Batched(sinter.Decoder):
    """Any sinter decoder works, as a class or an instance."""

    def compile_decoder_for_dem(self, *, dem):
        return sinter.BUILT_IN_DECODERS["pymatching"].compile_decoder_for_dem(dem=dem)


class Greedy:
    """Returns a correction, as indices of the errors of `dem.flattened()`.

    It stops when no error helps, so some of its corrections are invalid.
    """

    def __init__(self, dem):
        errors = [line for line in dem.flattened() if line.type == "error"]
        self.symptoms = np.zeros((len(errors), dem.num_detectors), np.uint8)
        for row, error in zip(self.symptoms, errors, strict=True):
            for target in error.targets_copy():
                if target.is_relative_detector_id():
                    row[target.val] ^= 1

    def correct(self, events):
        chosen = []
        while (left := (self.symptoms ^ events).sum(axis=1)).min() < events.sum():
            chosen.append(left.argmin())
            events = events ^ self.symptoms[chosen[-1]]
        return chosen
