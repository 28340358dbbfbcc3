"""Released decoders, for a campaign over a folder of circuits and as rivals of a policy.

Each declines the models that it is not meant for. docs/benchmarks.md has the command.
"""

import numpy as np
import scipy.sparse


class UnsupportedModelError(Exception):
    """An exception of this name declines a model."""


def _errors(dem):
    return [line for line in dem.flattened() if line.type == "error"]


def _has_colours(dem):
    coordinates = dem.get_detector_coordinates().values()
    return all(len(c) >= 4 and c[3] in range(-1, 6) for c in coordinates) and (
        len({c[3] for c in coordinates}) > 2
    )


def pymatching(dem):
    import sinter

    parts = (part for error in _errors(dem) for part in error.target_groups())
    if any(sum(target.is_relative_detector_id() for target in part) > 2 for part in parts):
        raise UnsupportedModelError("PyMatching needs errors that split into edges.")
    return sinter.BUILT_IN_DECODERS["pymatching"].compile_decoder_for_dem(dem=dem)


def tesseract(dem):
    from tesseract_decoder import tesseract

    decoder = tesseract.TesseractConfig(dem).compile_decoder()
    return lambda events: decoder.decode(events.astype(bool))


def bp_osd(dem, **settings):
    """By default min-sum for 30 iterations and then OSD-0, with errors of one symptom merged."""
    import ldpc

    priors, detectors = {}, dem.num_detectors
    for error in _errors(dem):
        rows = frozenset()
        for target in error.targets_copy():
            if not target.is_separator():
                rows ^= {target.val + detectors * target.is_logical_observable_id()}
        p, q = error.args_copy()[0], priors.get(rows, 0)
        priors[rows] = p + q - 2 * p * q
    entries = np.array([(row, column) for column, rows in enumerate(priors) for row in rows]).T
    shape = detectors + dem.num_observables, len(priors)
    matrix = scipy.sparse.csr_matrix((np.ones(entries.shape[1], np.uint8), entries), shape)
    checks, observables = matrix[:detectors], matrix[detectors:]
    settings = {"max_iter": 30, "bp_method": "ms", "osd_method": "osd0"} | settings
    decoder = ldpc.BpOsdDecoder(checks, error_channel=list(priors.values()), **settings)
    return lambda events: observables @ decoder.decode(events) % 2


def chromobius(dem):
    import chromobius

    if not _has_colours(dem):
        raise UnsupportedModelError("Chromobius needs each detector's colour and basis.")
    return chromobius.sinter_decoders()["chromobius"].compile_decoder_for_dem(dem=dem)


def belief_matching(dem):
    import beliefmatching

    return beliefmatching.BeliefMatching(dem).decode
