"""The search by operands, which takes over where symbols are lost."""

import json
import subprocess
import sys
import textwrap

import control_styles
import pytest

import qecwitness as qw

HEAD = """
import os, struct
import numpy as np
import qecwitness as qw

def words_of(bits):
    return struct.unpack("<3I", np.packbits(np.array(bits, np.uint8)).tobytes())
"""


def test_needles_behind_unmodelled_calls_are_reached():
    command = [sys.executable, control_styles.__file__, *control_styles.NEEDLES]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [name for name, probes in json.loads(done.stdout).items() if probes is None] == []


def search(folder, body, **options):
    tail = "\npipeline = qw.Pipeline(qw.families.repetition(97), 'X', read=read)"
    (folder / "program.py").write_text(HEAD + textwrap.dedent(body) + tail)
    options = {"first": True, "replays": 8000, "workers": 1, "out": folder} | options
    return qw.test(f"{folder / 'program.py'}:pipeline", **options)


@pytest.mark.parametrize(
    ("statement", "kind"), [("return [0] * 96", "mismatch"), ("os._exit(3)", "crash")]
)
def test_a_probe_leads_to_a_finding_and_the_loss_is_named(statement, kind, tmp_path):
    body = f"""
        def read(bits):
            if zlib.crc32(bytes(bits)) == 0x600DCAFE:
                {statement}
            return bits
        import zlib
    """
    run = search(tmp_path, body)
    assert [(finding.stage, finding.kind) for finding in run.findings] == [("register", kind)]
    assert any("lost at program.py:10 (crc32())" in note for note in run.notes)
    assert qw.replay(run.findings[0].witness).kind == kind


def test_a_comparison_inside_an_installed_package_is_seen(tmp_path):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "link.py").write_text("def is_idle(words):\n    return words[1] == 0x600DCAFE\n")
    body = f"""
        import sys
        sys.path.append({str(folder)!r})
        import link
        read = lambda bits: [0] * 96 if link.is_idle(words_of(bits)) else bits
    """
    assert [finding.stage for finding in search(tmp_path, body).findings] == ["register"]


def test_a_marker_that_spoils_only_the_next_cycle_is_found(tmp_path):
    body = """
        asleep = False
        def read(bits):
            global asleep
            was_asleep, asleep = asleep, words_of(bits)[2] == 0x600DCAFE
            return [0] * 96 if was_asleep else bits
    """
    (finding,) = search(tmp_path, body).findings
    assert (finding.stage, finding.kind) == ("register", "unstable")


def test_a_marker_that_is_handled_is_no_finding_and_the_search_repeats(tmp_path):
    body = """
        def read(bits):
            return list(bits) if 0x600DCAFE in words_of(bits) else bits
    """
    one, other = (search(tmp_path, body, replays=1500) for _ in range(2))
    assert one.status == "passed"
    assert one.replays <= 1500
    assert one.counts == other.counts
    assert one.counts["probes of operands"] > 97
