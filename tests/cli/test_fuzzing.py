"""Damaged files give a clear error or a result, never another exception."""

import json
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from models import ROOT

import qecwitness as qw
from qecwitness.decoders.script import script_text
from qecwitness.model.target import load_target, parse_stim
from qecwitness.search.witness import load_witness

WITNESS = (ROOT / "tests" / "formats" / "decoder-1.json").read_text()

plain_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=5,
)
WORDS = [
    *["error(0.1) ", "error(1) ", "error[t](0.5) ", "D0 ", "D1 ", "L0 ", "^ ", "\n", "\n", "# {"],
    *["repeat 2 {\n", "repeat 0 {\n", "}\n", "shift_detectors 1\n", "detector(1) D2\n", "\t", "é"],
]


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_witness_is_refused_or_exports_valid_python(tmp_path_factory, data):
    witness = json.loads(WITNESS)
    parent, key = data.draw(st.sampled_from(list(places(witness))))
    parent[key] = data.draw(plain_data)
    path = Path(tmp_path_factory.getbasetemp(), "damaged.json")
    path.write_text(json.dumps(witness))
    with suppress(qw.InputError):
        assert compile(script_text(load_witness(path), path), "script", "exec")


@settings(max_examples=500)
@given(st.lists(st.sampled_from(WORDS), max_size=12))
def test_any_model_text_loads_or_is_refused(words):
    with suppress(qw.InputError):
        dem = parse_stim("error(0.2) D0 L0\n" + "".join(words), ".dem", "text")
        assert 0 < load_target(dem).model.num_atoms <= dem.num_errors
