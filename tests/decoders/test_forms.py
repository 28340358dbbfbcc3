"""The decoder that is tested is the one that was given, whatever it or its file is called."""

import subprocess
import sys

import pytest
import sinter
import stim
from models import CHAIN, cli

import qecwitness as qw

MODEL, QUICK = stim.DetectorErrorModel(CHAIN), {"replays": 100, "workers": 1}
LAZY = sinter.BUILT_IN_DECODERS["vacuous"]
DICTIONARIES = """
import sinter
both = {"good": sinter.BUILT_IN_DECODERS["pymatching"], "a:b": sinter.BUILT_IN_DECODERS["vacuous"]}
function = lambda: both
optional = lambda beam=5: both
one = lambda: {"lazy": both["a:b"]}
"""


@pytest.mark.parametrize("name", ["both", "function", "optional"])
def test_each_decoder_of_a_named_dictionary_is_tested(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(DICTIONARIES)
    good, lazy = qw.campaign([MODEL], f"mine:{name}", out="out", **QUICK).runs
    assert (good.subject, good.status, lazy.status) == (f"mine:{name}[good]", "passed", "failed")
    assert qw.replay(lazy.findings[0].witness).kind == "miscorrection"
    assert qw.replay(lazy.findings[0].witness, good.subject) is None
    script = subprocess.run([sys.executable, lazy.findings[0].script], capture_output=True)
    assert b"AssertionError" in script.stderr


def test_dictionaries_through_each_interface(tmp_path):
    (tmp_path / "mine.py").write_text(DICTIONARIES)
    named = f"{tmp_path}/mine.py:function"
    runs = qw.campaign({"x": MODEL, "y": MODEL}, {"pymatching": LAZY, "z": named}, **QUICK).runs
    assert [(run.target, run.status) for run in runs] == [
        (target, status) for target in "xy" for status in ("failed", "passed", "failed")
    ]
    assert qw.test(MODEL, f"{tmp_path}/mine.py:one", **QUICK).status == "failed"
    with pytest.raises(qw.InputError, match=r"Choose one of .*\[good\]"):
        qw.test(MODEL, named)
    with pytest.raises(AssertionError, match=r"miscorrection in model with .*\[a:b\]"):
        qw.assert_correct(MODEL, named, out=tmp_path / "out", **QUICK)


@pytest.mark.parametrize("name", ["NotADecoder", "Malformed", "QecWitnessError", "ImportError"])
def test_an_exceptions_name_and_file_change_nothing(name, tmp_path):
    (tmp_path / "adapters.py").write_text(
        f"class {name}(Exception): pass\ndef make(dem):\n    raise {name}('memory on import')\n"
    )
    [finding] = qw.test(MODEL, f"{tmp_path}/adapters.py:make", **QUICK).findings
    assert finding.kind == "unhandled"
    assert "adapters.py:3" in finding.message


def test_an_exception_in_a_library_is_placed_at_the_users_line(tmp_path):
    (tmp_path / "chain.dem").write_text(CHAIN)
    (tmp_path / "mine.py").write_text("import json\nmake = lambda dem: lambda e: json.loads('')\n")
    done = cli("test", "chain.dem", "--decoder", "mine.py:make", "--first", cwd=tmp_path)
    assert "JSONDecodeError" in done.stdout
    assert "at mine.py:2" in done.stdout


@pytest.mark.parametrize(("extra", "kinds"), [(b"", []), (b"\0", ["malformed"])])
def test_a_file_based_decoder_may_be_called_decoder_and_has_no_discard_byte(extra, kinds):
    def decode_via_files(self, *, dets_b8_in_path, obs_predictions_b8_out_path, **_):
        shots = dets_b8_in_path.read_bytes()
        obs_predictions_b8_out_path.write_bytes(b"".join(bytes([s == 1]) + extra for s in shots))

    decode_via_files.__qualname__ = "Decoder.decode_via_files"
    decoder = type("Decoder", (sinter.Decoder,), {"decode_via_files": decode_via_files})
    assert [finding.kind for finding in qw.test(MODEL, decoder, **QUICK).findings] == kinds
