"""A model whose `^` parts lose distance is blamed, and says where."""

import subprocess
import sys

import pytest
import stim
from models import memory, stand_in

import qecwitness as qw

QUICK = {"replays": 3000, "workers": 1}


def doubled(circuit):
    result = stim.Circuit()
    for line in circuit.flattened():
        for _ in range(1 + (line.name == "DETECTOR")):
            result.append(line)
    return result


@pytest.mark.parametrize(
    "target",
    [
        doubled(memory()),
        stim.Circuit(str(memory().flattened()).replace("rec[-2] rec[-10]", "rec[-2] rec[-13]", 1)),
        # The second part is a boundary edge beside the one that flips L0.
        stim.DetectorErrorModel("""
            error(0.01) D0 L0
            error(0.01) D0 D1
            error(0.01) D1
            error(0.02) D2 D3 ^ D0
        """),
    ],
    ids=["twice", "look-back", "by-hand"],
)
def test_the_error_that_splits_badly_is_named(target, tmp_path):
    [finding] = qw.test(target, "pymatching", out=tmp_path, first=True, **QUICK).findings
    assert finding.kind == qw.replay(finding.witness).kind == "decomposition"
    assert " ^ " in finding.details["Bad split"]
    short = stim.DetectorErrorModel(f"error(1) {finding.details['Short logical'].split(',')[0]}")
    events, flips, _ = short.compile_sampler().sample(1)
    assert (events.any(), flips.any()) == (False, True)
    assert subprocess.run([sys.executable, finding.script], capture_output=True).returncode == 1


def test_a_decoder_of_whole_errors_passes_on_the_same_model():
    assert qw.test(doubled(memory(rounds=1)), stand_in("exact_table"), **QUICK).status == "passed"


def test_parts_that_are_no_errors_but_keep_the_distance_are_not_blamed():
    chain = "error(0.1) D0 L0\nerror(0.1) D0 D1\nerror(0.1) D1\nerror(0.001) D0 D1 ^ D2"
    assert qw.test(stim.DetectorErrorModel(chain), **QUICK).status == "passed"
