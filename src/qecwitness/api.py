"""The Python API: what the `test` command does, as functions."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from qecwitness.decoders.conformance import run_conformance
from qecwitness.decoders.process import DecoderSpec, SeveralDecoders
from qecwitness.search.campaign import run_campaign
from qecwitness.search.results import Options, Results, Run
from qecwitness.targets import DEFAULT_DECODER, run_target

Program = str | os.PathLike[str] | None


class SearchOptions(TypedDict, total=False):
    """The fields of `Options`, as keyword arguments."""

    seconds: float | None
    replays: int | None
    overtime: bool
    max_weight: int | None
    workers: int | None
    seed: int
    strict: bool
    postselect_detectors_with_non_zero_4th_coord: bool
    first: bool
    deadline: float
    memory_gb: float | None
    out: str | os.PathLike[str] | None
    queries: str | os.PathLike[str] | None


def test(
    target: Any,
    decoder: object = None,
    *,
    python: Program = None,
    reference: object = None,
    reference_python: Program = None,
    **options: Unpack[SearchOptions],
) -> Run:
    """Searches for the smallest fault that a decoder or pipeline gets wrong.

    Args:
        target: a path, `stim.Circuit` or `stim.DetectorErrorModel`; or a `Pipeline`, or its
            `"file.py:name"`.
        decoder: a name as `--decoder` takes it, a `sinter.Decoder`, or a `make(dem)` function.
            The default is PyMatching.
        python: the interpreter to run the decoder under.
        reference: a second decoder to compare with, run under `reference_python`.
        options: see `Options`. Witness files are written only if `out` is given.
    """
    decoders = decoder_specs(() if decoder is None else decoder, python)
    if decoders[1:]:
        raise SeveralDecoders(decoders)
    return run_target(
        target,
        decoders[0] if decoders else None,
        Options(**options),
        reference=reference_spec(reference, reference_python),
    )


test.__test__ = False  # type: ignore[attr-defined]  # so that importing it makes no pytest test


def campaign(
    targets: Sequence[Any] | Mapping[str, Any],
    decoders: Sequence[object] | Mapping[str, object] = (),
    *,
    python: Program = None,
    reference: object = None,
    reference_python: Program = None,
    cluster: str | None = None,
    **options: Unpack[SearchOptions],
) -> Results:
    """Tests each decoder on each file, or each file of a folder, locally or on a Dask cluster.

    Targets may be Stim objects too. The keys of a dictionary only label its values.
    """
    return run_campaign(
        [targets] if isinstance(targets, str | os.PathLike) else targets,
        decoder_specs(decoders, python),
        Options(**options),
        reference=reference_spec(reference, reference_python),
        cluster=cluster,
    )


def conformance(
    decoder: object,
    *,
    python: Program = None,
    reference: object = None,
    reference_python: Program = None,
    **options: Unpack[SearchOptions],
) -> Results:
    """Tests a decoder on the built-in suite of models."""
    return run_conformance(
        DecoderSpec.several(decoder, python),
        Options(**options),
        reference=reference_spec(reference, reference_python),
    )


def decoder_specs(decoders: object, python: Program) -> list[DecoderSpec]:
    given = DecoderSpec.several(decoders, python)
    return given or DecoderSpec.several([DEFAULT_DECODER] * bool(python), python)


def reference_spec(reference: object, python: Program) -> DecoderSpec | None:
    return None if reference is None else DecoderSpec.of(reference, python)
