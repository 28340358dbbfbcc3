"""PyMatching as a function from packed events to packed flips."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pymatching

from qecwitness.errors import UnsupportedModelError
from qecwitness.model.faults import Packed
from qecwitness.model.target import Target


def matching_decoder(target: Target, *, correlated: bool) -> Callable[[Packed], Packed]:
    """Raises UnsupportedModelError if PyMatching refuses the model."""
    if not target.decomposition.matchable:  # PyMatching would pass over them without a word
        raise UnsupportedModelError(
            f"PyMatching refuses {target.name}: it has errors that do not split into edges. "
            "Use a decoder that takes hyperedges."
        )
    try:
        matching = pymatching.Matching.from_detector_error_model(
            target.dem, enable_correlations=correlated
        )
        predict = partial(
            matching.decode_batch,
            enable_correlations=correlated,
            bit_packed_shots=True,
            bit_packed_predictions=True,
        )
        # It checks its weights only on the first shot.
        predict(np.zeros((1, (target.dem.num_detectors + 7) // 8), np.uint8))
    except ValueError as error:
        kind, other = ("Correlated ", "pymatching") if correlated else ("", "another decoder")
        raise UnsupportedModelError(
            f"{kind}PyMatching refuses {target.name}: {str(error).rstrip('.')}. Use {other}."
        ) from None
    return predict
