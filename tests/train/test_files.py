"""A run goes by what its files hold, and leaves alone what it did not write."""

import json
import resource
import shutil
import subprocess
import sys

import pytest
import stim
from typer.testing import CliRunner

pytest.importorskip("trl")

from qecwitness.cli.main import build_app
from qecwitness.errors import InputError
from qecwitness.gym import load_level
from qecwitness.gym.bits import from_ints
from qecwitness.policy import is_policy, load_policy
from qecwitness.train import train

QUICK = {"steps": 2, "width": 32, "layers": 1, "batch_size": 8, "eval_episodes": 2}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]


def write_circuit(path, p=0.004):
    load_level(f"d=3,rounds=1,p={p}").circuit.to_file(path)
    return path


@pytest.fixture
def unfinished(tmp_path):
    out = train("sft", write_circuit(tmp_path / "mine.stim"), tmp_path / "out", **QUICK).folder
    (out / "policy.json").unlink()
    return out


def test_a_run_resumes_on_its_circuit_under_any_name_and_on_no_other(tmp_path, unfinished):
    with pytest.raises(InputError, match=r"another run \(circuit="):
        train("sft", write_circuit(tmp_path / "mine.stim", 0.005), unfinished, **QUICK)
    train("sft", write_circuit(tmp_path / "renamed.stim"), unfinished, **QUICK)
    assert load_policy(unfinished).level.name == "renamed.stim"


def test_a_server_with_a_namesake_is_not_trained_on(tmp_path):
    pytest.importorskip("openenv")
    served = write_circuit(tmp_path / "mine.stim", 0.005)
    command = [sys.executable, "-m", "qecwitness", "serve", "--port=0", "--level", served]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if "Serving on" in line).split()[-1]
            with pytest.raises(InputError, match="does not have the circuit"):
                train("sft", write_circuit(served), tmp_path / "out", url=url, **QUICK)
        finally:
            server.terminate()


def test_resuming_leaves_a_users_additions_alone(tmp_path, unfinished):
    for copy in ("best", "a", "b"):
        shutil.copytree(unfinished / "checkpoint-2", unfinished / f"checkpoint-1-{copy}")
    shutil.rmtree(unfinished / "checkpoint-2")
    (unfinished / "README.md").write_text("notes")
    train("sft", tmp_path / "mine.stim", unfinished, **QUICK)
    assert (unfinished / "README.md").read_text() == "notes"
    assert len(list(unfinished.glob("checkpoint-1-*"))) == 3


def test_only_the_last_two_checkpoints_are_kept(trained):
    kept = sorted(folder.name for folder in trained.folder.glob("checkpoint-*"))
    assert kept == ["checkpoint-270", "checkpoint-300"]


def test_a_level_inside_the_folder_is_not_rewritten(tmp_path, unfinished):
    circuit = unfinished / "circuit.stim"
    circuit.write_text(text := "# my notes\n" + circuit.read_text())
    with pytest.raises(InputError, match="would replace it"):
        train("sft", circuit, unfinished, **QUICK)
    assert circuit.read_text() == text


def test_another_tools_run_file_does_not_make_a_folder_ours(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 1}')
    with pytest.raises(InputError, match="not a training run"):
        train("sft", "L1_warmup", tmp_path, **QUICK)


@pytest.mark.parametrize("out", ["file/below", "long" * 100])
def test_a_folder_that_cannot_be_made_is_refused(tmp_path, out):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        train("sft", "L1_warmup", tmp_path / out, **QUICK)


@pytest.mark.parametrize("room", [1_000, 50_000, 100_000], ids=["log", "weights", "optimizer"])
def test_a_full_disk_is_a_clear_error_and_the_run_resumes(tmp_path, unfinished, room):
    limits, out = resource.getrlimit(resource.RLIMIT_FSIZE), tmp_path / "full"
    # A limit on this process would also hit pytest's own files, if they are large.
    script = (
        "import resource, qecwitness.train.fitting, qecwitness.cli.main as cli\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {limits[1]})); cli.main()"
    )
    arguments = ["train", "sft", "--level", tmp_path / "mine.stim", "--out", out, *FLAGS]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 2, done.stderr
    assert "Cannot write" in done.stderr
    train("sft", tmp_path / "mine.stim", out, **QUICK)
    weights = [(folder / "model.safetensors").read_bytes() for folder in (out, unfinished)]
    assert weights[0] == weights[1]


def test_odd_names_reach_the_terminal_and_the_plot_harmlessly(tmp_path):
    level, out = write_circuit(tmp_path / "$^$\x1b[2J.stim"), tmp_path / "out\x1b[2J"
    for _ in range(2):  # the second time it says that it is finished
        arguments = ["train", "sft", f"--level={level}", f"--out={out}", *FLAGS]
        done = CliRunner().invoke(build_app(), arguments, color=True, catch_exceptions=False)
        assert done.exit_code == 0
        assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(("stage", "option"), [("sft", "--beta=1"), ("grpo", "--teacher=best")])
def test_a_stage_takes_only_its_own_options(tmp_path, stage, option):
    done = CliRunner().invoke(build_app(), ["train", stage, f"--out={tmp_path}", option, *FLAGS])
    assert "No such option" in done.stderr


def test_a_folders_name_decides_nothing(tmp_path, undertrained, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(undertrained.folder, "small")
    out = train("sft", undertrained.level, "out", model="small", steps=0, eval_episodes=1).folder
    assert json.loads((out / "config.json").read_text())["n_embd"] == 32
    (tmp_path / "fusion_blossom").mkdir()
    assert is_policy("small") and not is_policy("fusion_blossom")


def test_a_policy_refuses_its_noise_model_in_another_basis(tmp_path):
    text = "R{b} 0 1 2\n{e}_ERROR(0.1) 0 1 2\nM{b} 0 1 2\nOBSERVABLE_INCLUDE(0) rec[-1]\n"
    text += "DETECTOR rec[-1] rec[-2]\nDETECTOR rec[-2] rec[-3]"
    z, x = (load_level(stim.Circuit(text.format(b=b, e=e))) for b, e in ("ZX", "XZ"))
    with pytest.raises(InputError, match="another basis"):
        load_policy(train("sft", z, tmp_path, **QUICK).folder).answer(x, from_ints([0], 2))


def test_a_circuit_that_correlated_matching_refuses_is_taught_by_plain_matching(tmp_path):
    circuit = stim.Circuit.generated(
        "color_code:memory_xyz", distance=5, rounds=4, after_clifford_depolarization=0.001
    )
    with pytest.raises(InputError, match="Correlated PyMatching refuses"):
        train("sft", circuit, tmp_path, teacher="pymatching-correlated", **QUICK)
    assert train("sft", circuit, tmp_path, architecture="gpt2", **QUICK).held_out["step"] == 2
