"""Find the smallest fault that a quantum error correction implementation gets wrong."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qecwitness.api import campaign as campaign
    from qecwitness.api import compare as compare
    from qecwitness.api import conformance as conformance
    from qecwitness.api import rate as rate
    from qecwitness.api import replay as replay
    from qecwitness.api import test as test
    from qecwitness.circuits.audit import distance as distance
    from qecwitness.errors import InconclusiveError as InconclusiveError
    from qecwitness.errors import InputError as InputError
    from qecwitness.errors import QecWitnessError as QecWitnessError
    from qecwitness.errors import UnsupportedModelError as UnsupportedModelError
    from qecwitness.gadgets.definition import Gadget as Gadget
    from qecwitness.model import families as families
    from qecwitness.model.codes import Code as Code
    from qecwitness.model.matrices import CheckMatrix as CheckMatrix
    from qecwitness.mutation import mutate as mutate
    from qecwitness.pipelines.definition import Pipeline as Pipeline
    from qecwitness.report.assertion import assert_correct as assert_correct
    from qecwitness.report.assertion import assert_rate as assert_rate
    from qecwitness.report.html import write_html as write_html

# Imported on first use, so that `qecwitness --help` and the worker start quickly.
_HOMES = {
    "CheckMatrix": "model.matrices",
    "Code": "model.codes",
    "Gadget": "gadgets.definition",
    "InconclusiveError": "errors",
    "InputError": "errors",
    "Pipeline": "pipelines.definition",
    "QecWitnessError": "errors",
    "UnsupportedModelError": "errors",
    "assert_correct": "report.assertion",
    "assert_rate": "report.assertion",
    "campaign": "api",
    "compare": "api",
    "conformance": "api",
    "distance": "circuits.audit",
    "families": "model.families",
    "mutate": "mutation",
    "rate": "api",
    "replay": "api",
    "test": "api",
    "write_html": "report.html",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qecwitness' has no attribute {name!r}")
    module = importlib.import_module(f"qecwitness.{_HOMES[name]}")
    return module if name == "families" else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
