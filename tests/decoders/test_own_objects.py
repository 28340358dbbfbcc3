"""Check matrices, and decoders as their users hold them."""

import json
import subprocess
import sys

import numpy as np
import pymatching
import pytest
import scipy.io
import scipy.sparse as sp
import sinter
from models import cli, memory, repetition

import qecwitness as qw

QUICK = {"replays": 3000, "workers": 1}
CHAIN = np.eye(4, 5, dtype=np.uint8) + np.eye(4, 5, 1, dtype=np.uint8)
# The hypergraph product of two chains, which is the [[41,1,5]] surface code.
PRODUCT = np.hstack([np.kron(CHAIN, np.eye(5)), np.kron(np.eye(4), CHAIN.T)]).astype(np.uint8)
LOGICAL = np.arange(41) < 5
ALIST = "5 4\n2 2\n1 2 2 2 1\n2 2 2 2\n1 0\n1 2\n2 3\n3 4\n4 0\n1 2\n2 3\n3 4\n4 5\n"


class Spoilt:
    """Gives no correction for one syndrome."""

    def __init__(self, decoder, syndrome):
        self.decoder, self.syndrome = decoder, syndrome

    def decode(self, syndrome):
        return self.decoder.decode(syndrome) * (not np.array_equal(syndrome, self.syndrome))


def test_ldpc_on_a_hypergraph_product():
    ldpc = pytest.importorskip("ldpc")
    target = qw.CheckMatrix(PRODUCT, LOGICAL)
    decoder = ldpc.BpOsdDecoder(PRODUCT, error_rate=0.01, osd_method="osd_cs", osd_order=7)
    run = qw.test(target, decoder, replays=3000, workers=2)
    assert (run.status, run.distance, run.exhaustive_weight) == ("passed", 5, 2)
    syndrome = PRODUCT[:, 7] ^ PRODUCT[:, 30]
    [finding] = qw.test(target, Spoilt(decoder, syndrome), **QUICK).findings
    assert finding.kind == "invalid-correction"
    first, second = (atom["column"] for atom in finding.fault)
    assert np.array_equal(PRODUCT[:, first] ^ PRODUCT[:, second], syndrome)
    assert np.array_equal(finding.detection_events, syndrome)
    assert qw.replay(finding).kind == finding.kind and qw.replay(finding, decoder) is None


def test_a_correction_that_does_not_converge_past_the_promise_is_no_finding():
    table = {(CHAIN @ error).tobytes(): error for error in np.eye(6, 5, dtype=np.uint8)}
    target = qw.CheckMatrix(CHAIN, priors=0.05)

    def decode(syndrome):
        return table.get(syndrome.tobytes(), np.zeros(5, np.uint8))

    assert qw.test(target, decode, max_weight=1, **QUICK).status == "passed"
    assert qw.test(target, decode, **QUICK).status == "failed"
    assert qw.rate(target, decode, workers=1).rate == pytest.approx(1 - 0.95**5 - 0.25 * 0.95**4)


def test_a_live_matching_and_a_subclass_that_changes_only_decode():
    class Forgetful(pymatching.Matching):
        def decode(self, events):
            return super().decode(events) * (events.sum() != 2)

    circuit = memory()
    dem = circuit.detector_error_model(decompose_errors=True)
    matching = pymatching.Matching(dem)
    assert qw.test(circuit, matching, **QUICK).status == "passed"
    assert qw.test(circuit, lambda events: matching.decode(events), **QUICK).status == "passed"
    results = qw.campaign([circuit], [matching, Forgetful(dem)], replays=500, first=True)
    assert [run.status for run in results.runs] == ["passed", "failed"]
    with pytest.raises(qw.InputError, match="cannot be pickled"):
        qw.test(circuit, matching, python=sys.executable)


def test_a_length_that_could_mean_either_is_asked_about():
    logicals = np.tri(5, dtype=np.uint8)
    target, matching = qw.CheckMatrix(CHAIN, logicals), pymatching.Matching(CHAIN)
    with pytest.raises(qw.InputError, match="--returns flips or --returns columns"):
        qw.test(target, matching, **QUICK)
    assert qw.test(target, matching, returns="columns", **QUICK).status == "passed"
    assert qw.test(target, matching, returns="flips", first=True, **QUICK).status == "failed"
    with pytest.raises(qw.InputError, match="3 bits, but the target has 5 observables"):
        qw.test(target, lambda checks, priors: lambda syndrome: [0, 0, 0], **QUICK)


def test_matrix_files_factories_and_their_scripts(tmp_path):
    sp.save_npz(tmp_path / "sparse.npz", sp.csr_matrix(CHAIN))
    np.savez(tmp_path / "named.npz", checks=CHAIN, logicals=[[1, 0, 0, 0, 0]], priors=0.1)
    scipy.io.mmwrite(tmp_path / "chain.mtx", sp.coo_matrix(CHAIN))
    (tmp_path / "chain.alist").write_bytes(b"\xef\xbb\xbf" + ALIST.replace("\n", "\r\n").encode())
    (tmp_path / "bare.alist").write_text(ALIST.replace(" 0\n", "\n"))
    for file in tmp_path.iterdir():
        assert qw.distance(file).distance == 5
    source = (
        "import numpy as np, pymatching\n"
        "def make(checks):\n"
        "    weights = np.where(np.arange(5) == 2, WEIGHT, 1)\n"
        "    return pymatching.Matching.from_check_matrix(checks, weights)\n"
    )
    (tmp_path / "mine.py").write_text(f"{source}WEIGHT = 9\n")
    np.save(tmp_path / "logicals.npy", [1, 0, 0, 0, 0])
    options = "--logicals", "logicals.npy", "--prior", 0.02, "--decoder", "mine.py:make"
    done = cli("test", "chain.alist", *options, "--first", cwd=tmp_path)
    assert done.returncode == 1 and "column 2 (rows 1 2)" in done.stdout
    assert "--logicals logicals.npy --prior 0.02" in done.stdout
    [script] = (tmp_path / "out").glob("*.py")
    for weight, status in [(9, 1), (1, 0)]:
        (tmp_path / "mine.py").write_text(f"{source}WEIGHT = {weight}\n")
        assert subprocess.run([sys.executable, script], capture_output=True).returncode == status
    assert qw.replay(script.with_suffix(".json")) is None
    assert json.loads(script.with_suffix(".json").read_text())["fault"][0]["column"] == 2


def test_conformance_gives_matrices_to_a_decoder_that_takes_them():
    def ignores_priors(checks, priors):
        return pymatching.Matching(checks, merge_strategy="keep-original")

    results = qw.conformance(ignores_priors, replays=50, workers=1, first=True)
    assert (results.runs[0].status, results.runs[-1].status) == ("passed", "failed")
    assert results.runs[-1].target in ("merged-duplicates", "parallel-rare-first")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.npz", b"nothing", "no valid .npz"),
        ("a.alist", ALIST[:-12].encode(), "degrees"),
        ("a.mtx", b"%%MatrixMarket matrix coordinate integer general\n1 2 1\n1 1 2\n", "0s and 1s"),
        (
            "a.mtx",
            b"%%MatrixMarket matrix coordinate pattern general\n9999999999 2 1\n1 1\n",
            "limit",
        ),
    ],
)
def test_bad_matrix_files_name_their_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(qw.InputError, match=cause):
        qw.distance(tmp_path / name)


def test_bad_matrices_name_their_cause(tmp_path):
    np.savez(tmp_path / "pickled.npz", checks=np.array([{}]))
    for make, cause in [
        (lambda: qw.distance(tmp_path / "pickled.npz"), "no valid"),
        (lambda: qw.CheckMatrix(CHAIN, [[1, 0]]), "5 columns and logicals has 2"),
        (lambda: qw.CheckMatrix(CHAIN, priors=[0.1, 0.2]), "one number, or 5"),
        (lambda: qw.CheckMatrix(CHAIN, priors=0), "between 0 and 1"),
        (lambda: qw.test(memory(), prior=0.1), "no matrix file"),
    ]:
        with pytest.raises(qw.InputError, match=cause):
            make()


def test_a_sinter_task_brings_its_decoder_and_its_post_selection():
    circuit = repetition(3, 1)
    task = sinter.Task(circuit=circuit, decoder="vacuous")
    assert qw.test(task, first=True, **QUICK).status == "failed"
    task.postselection_mask = np.array([0b1111], np.uint8)
    assert qw.test(task, **QUICK).status == "passed"
    assert qw.rate(task, workers=1).kept < 1
    task.detector_error_model = memory("repetition_code:memory", 3, 1, 0.1).detector_error_model()
    with pytest.raises(qw.InputError, match="another model"):
        qw.test(task)


def test_a_closure_and_a_class_in_a_real_notebook(tmp_path):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    cells = [
        "import numpy as np, pymatching, qecwitness as qw\n"
        f"H = np.array({CHAIN.tolist()}); matching = pymatching.Matching(H)\n"
        "qw.test(qw.CheckMatrix(H), lambda s: matching.decode(s), replays=500)",
        "class Mine:\n"
        "    def decode(self, s):\n"
        "        print('decoding')\n"
        "        if s[0] and s[3]: raise ValueError('<b>')\n"
        "        return matching.decode(s)\n"
        "qw.test(qw.CheckMatrix(H), Mine, replays=500).findings[0]",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    [good], [bad] = ([output.data for output in cell.outputs] for cell in notebook.cells)
    assert good["text/plain"].startswith("<Run passed") and "passed" in good["text/html"]
    assert len(bad["text/plain"]) < 150 and "ValueError: &lt;b&gt;" in bad["text/html"]
