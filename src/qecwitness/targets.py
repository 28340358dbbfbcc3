"""Tests one target of either kind: a circuit or model with a decoder, or a pipeline."""

import os
from collections.abc import Callable
from typing import Any

import stim

from qecwitness.decoders.process import DecoderSpec
from qecwitness.decoders.subject import run_decoder
from qecwitness.errors import InconclusiveError, InputError
from qecwitness.model.target import Target
from qecwitness.pipelines.process import PipelineSpec
from qecwitness.search.driver import Observer
from qecwitness.search.results import Options, Run
from qecwitness.search.units import Job
from qecwitness.workers.pool import Lanes

DEFAULT_DECODER = "pymatching"


def is_pipeline(target: object) -> bool:
    if isinstance(target, str | os.PathLike):
        name = os.fspath(target).lower()
        return name.endswith(".py") or name.rpartition(":")[0].endswith(".py")
    return not isinstance(target, stim.Circuit | stim.DetectorErrorModel | Target)


def run_target(
    target: Any,
    decoder: DecoderSpec | None,
    options: Options,
    *,
    reference: DecoderSpec | None = None,
    observer: Observer | None = None,
    open_lanes: Callable[[Job], Lanes] | None = None,
) -> Run:
    if not is_pipeline(target):
        return run_decoder(
            target,
            decoder or DecoderSpec.of(DEFAULT_DECODER),
            options,
            reference=reference,
            observer=observer,
            open_lanes=open_lanes,
        )
    if decoder or reference:
        raise InputError(
            f"{target} is a pipeline, which has its own decode stage. "
            "Leave out --decoder, --reference and --python."
        )
    from qecwitness.pipelines.subject import run_pipeline

    try:
        return run_pipeline(target, options, observer)
    except InconclusiveError as error:
        label = PipelineSpec.of(target).label
        return Run.untested(label, label, error)
