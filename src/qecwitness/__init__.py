"""Find the smallest fault that a quantum error correction implementation gets wrong."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qecwitness.errors import InconclusiveError as InconclusiveError
    from qecwitness.errors import InputError as InputError
    from qecwitness.errors import QecWitnessError as QecWitnessError
    from qecwitness.errors import UnsupportedModelError as UnsupportedModelError
    from qecwitness.model import families as families
    from qecwitness.model.codes import Code as Code
    from qecwitness.model.pipeline import Pipeline as Pipeline
    from qecwitness.report.assertion import assert_correct as assert_correct
    from qecwitness.report.html import write_html as write_html
    from qecwitness.suites.api import campaign as campaign
    from qecwitness.suites.api import conformance as conformance
    from qecwitness.suites.api import test as test
    from qecwitness.suites.audit import distance as distance
    from qecwitness.suites.mutation import mutate as mutate
    from qecwitness.witness.replay import replay as replay

# Imported on first use, so that `qecwitness --help` and the worker start quickly.
_HOMES = {
    "Code": "model.codes",
    "InconclusiveError": "errors",
    "InputError": "errors",
    "Pipeline": "model.pipeline",
    "QecWitnessError": "errors",
    "UnsupportedModelError": "errors",
    "assert_correct": "report.assertion",
    "campaign": "suites.api",
    "conformance": "suites.api",
    "distance": "suites.audit",
    "families": "model.families",
    "mutate": "suites.mutation",
    "replay": "witness.replay",
    "test": "suites.api",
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
