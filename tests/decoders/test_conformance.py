import subprocess
import sys

import pytest
from models import merged_errors, stand_in

import qecwitness as qw
from qecwitness.search.witness import load_witness


def edges_only(dem):
    """Matching done right: it merges errors itself, and declines hyperedges."""
    import numpy as np
    import pymatching

    graph, width = pymatching.Matching(), dem.num_observables
    edges, base = merged_errors(dem, split=True), [0, 0]
    if any(detectors.bit_count() > 2 for detectors, _ in edges):
        raise ValueError("not a graph")

    def bits(mask, count):
        return np.array([mask >> bit & 1 for bit in range(count)], np.uint8)

    for (detectors, flips), p in edges.items():
        if p > 0.5:
            base = [base[0] ^ detectors, base[1] ^ flips]
        if detectors and p < 1:
            ends = np.flatnonzero(bits(detectors, dem.num_detectors)).tolist()
            add = graph.add_edge if len(ends) == 2 else graph.add_boundary_edge
            ids = set(np.flatnonzero(bits(flips, width)).tolist())
            add(*ends, ids, abs(np.log(p / (1 - p))), merge_strategy="smallest-weight")
    graph.ensure_num_fault_ids(width)
    always, flipped = bits(base[0], dem.num_detectors), bits(base[1], width)
    if not graph.num_edges:
        return lambda events: flipped
    return lambda events: graph.decode((events ^ always)[: graph.num_nodes]) ^ flipped


def failing(decoder, out):
    runs = qw.conformance(decoder, replays=400, out=out).runs
    return {run.target: run.findings[0] for run in runs if run.findings}


def test_a_sound_decoder_passes_and_its_refusals_are_unsupported():
    results = qw.conformance(edges_only, replays=1000)
    assert [run.target for run in results.runs if run.findings] == []
    assert [run.target for run in results.runs if run.unsupported] == ["colour-d3", "steane"]
    assert {run.status for run in results.runs} == {"passed", "unsupported"}
    assert results.exit_status == 0
    hurried = qw.conformance("vacuous", replays=5).runs
    advice = [run.missing for run in hurried if run.missing]
    assert advice and not any("--seconds" in text for text in advice)
    colour = next(run for run in hurried if "colour" in run.target)
    assert (colour.distance, colour.promise) == (3, 1)


def test_a_boundary_edge_that_is_only_a_part_is_tried():
    def correlated(dem):
        """It looks each part up among the edges that whole errors gave it."""
        whole = merged_errors(dem)
        for detectors, flips in merged_errors(dem, split=True):
            if detectors.bit_count() == 1:
                whole[detectors, flips]
        return edges_only(dem)

    runs = qw.conformance(correlated, replays=50).runs
    assert next(run for run in runs if run.target == "boundary-only-as-a-part").status == "failed"


@pytest.mark.parametrize(
    ("decoder", "model"),
    [("ThirtyTwoObservables", "33-observables"), ("SharesItsMatcher", "first-of-two-models")],
)
def test_silent_misreads_are_found_and_the_model_is_shrunk(decoder, model, tmp_path):
    finding = failing(stand_in(decoder), tmp_path)[model]
    case = load_witness(tmp_path / finding.witness).case
    assert finding.kind == "miscorrection"
    assert case["models"][case["tested_model"]].count("error") <= 3
    assert qw.replay(finding.witness)
    assert subprocess.run([sys.executable, finding.script], capture_output=True).returncode == 1


def test_an_answer_that_a_rewrite_changes_is_found(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import pymatching\n"
        "def make(dem):\n"
        "    decode, looped = pymatching.Matching(dem).decode, 'repeat' in str(dem)\n"
        "    return lambda events: decode(events) ^ (looped and events.sum() == 4)\n"
    )
    runs = qw.conformance(f"{tmp_path}/mine.py:make", replays=400, out=tmp_path).runs
    [finding] = next(run.findings for run in runs if run.target == "repeat-or-flattened")
    assert finding.kind == qw.replay(finding.witness).kind == "mismatch"
    assert subprocess.run([sys.executable, finding.script], capture_output=True).returncode == 1
