import json
import os
import resource
import subprocess
import sys

import pytest
import stim
from typer.testing import CliRunner

from qecwitness.cli.main import build_app
from qecwitness.errors import InputError
from qecwitness.gym import DecoderClient, load_level, open_policy, teacher
from qecwitness.gym.evaluation import evaluate
from qecwitness.gym.policies import ConstantPolicy
from qecwitness.gym.summary import as_text

NOISY = "d=3,rounds=2,p=0.008"


def run(*arguments):
    result = CliRunner().invoke(build_app(), ["eval", *map(str, arguments)], catch_exceptions=False)
    return result.stdout


@pytest.mark.parametrize("name", ["zeros", "pymatching", "pymatching-correlated", "optimal"])
def test_the_sampled_rate_agrees_with_the_exact_sum(name):
    level = load_level(NOISY)
    with open_policy(name, level) as policy:
        result = evaluate(policy, level, episodes=30_000, seed=1, name=name)
    low, high = result.optimum.policy_error_rate
    assert high == pytest.approx(low, abs=1e-8)
    assert result.logical_error_rate == pytest.approx(low, abs=4 * (low / 30_000) ** 0.5)
    assert result.interval[0] < result.logical_error_rate < result.interval[1]
    assert (result.optimum.ratio[0] == pytest.approx(1)) == (name == "optimal")
    assert result.nontrivial.logical_error_rate > result.logical_error_rate
    for rival, paired in result.versus.items():
        gain = paired.logical_error_rate - result.logical_error_rate
        assert paired.won - paired.lost == round(30_000 * gain)
        assert (paired.won + paired.lost == 0) == (rival == name)
    assert (result.versus["pymatching"].p_value < 0.001) == (name != "pymatching")


def test_a_short_sum_brackets_the_whole_one():
    policy = teacher(load_level(NOISY), "pymatching")
    short, whole = (evaluate(policy, NOISY, episodes=1, exact_syndromes=n) for n in (100, 1 << 16))
    low, high = short.optimum.policy_error_rate
    assert low < whole.optimum.policy_error_rate[0] < high


def test_unparseable_text_is_always_an_error():
    result = evaluate(ConstantPolicy("?"), "L1_warmup", episodes=300)
    assert (result.logical_error_rate, result.mean_reward) == (1, 0)
    assert result.optimum.policy_error_rate[0] == pytest.approx(1)
    assert "such as '?' could not be read. Give a frame" in as_text(result)


def test_the_command_writes_json_and_plots(tmp_path):
    options = ["--policy=random", "--level=L1_warmup", "--episodes=2000", "--seed=1"]
    printed = json.loads(run(*options, "--json", "--out", tmp_path))
    assert printed == json.loads((tmp_path / "evaluation.json").read_text())
    assert printed["interval"][0] < printed["logical_error_rate"] == pytest.approx(0.5, abs=0.04)
    assert f"{printed['mean_reward']:.4f}" in run(*options)
    assert printed["optimum"] is None
    for plot in ("error_rate.png", "channels.png"):
        assert (tmp_path / plot).read_bytes().startswith(b"\x89PNG")


QUICK = ["--level=L1_warmup", "--episodes=10", "--exact-syndromes=0"]


def test_the_command_replaces_its_own_files(tmp_path):
    for policy in ("zeros", "random"):
        run(*QUICK, "--policy", policy, "--out", tmp_path)
        assert json.loads((tmp_path / "evaluation.json").read_text())["policy"] == policy


@pytest.mark.parametrize("name", ["evaluation.json", "error_rate.png", "channels.png"])
@pytest.mark.parametrize("content", [b'{"format": 1, "policy": "mine"}', b"\x89PNG\xff"])
def test_the_command_replaces_no_other_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="did not write it"):
        run(*QUICK, "--out", tmp_path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]


@pytest.mark.parametrize("out", ["file", "file/below", "long" * 100])
def test_a_folder_that_cannot_be_made_is_refused(tmp_path, out):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        run(*QUICK, "--out", tmp_path / out)


def test_a_full_disk_is_a_clear_error_and_leaves_no_part_of_a_file(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "qecwitness", "eval", *QUICK, "--out", tmp_path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "Cannot write" in done.stderr
    assert "logical error rate" in done.stdout


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("name", [b"\x1b[2J\xc2\x9b", b"caf\xe9", b"$^$"])
def test_an_odd_file_name_is_shown_harmlessly(tmp_path, repetition_file, name):
    path = tmp_path / os.fsdecode(name + b".stim")
    path.write_text(repetition_file.read_text())
    options = ["--level", path, "--episodes=10"]
    text, as_json = run(*options, "--out", tmp_path), run(*options, "--json")
    assert not {"\x1b", "\x9b"} & set(text + as_json)
    assert json.loads(as_json)["level"] == name.decode(errors="replace") + ".stim"


def test_a_circuit_that_correlated_matching_refuses_is_measured_without_it():
    level = load_level(
        stim.Circuit.generated(
            "color_code:memory_xyz", distance=5, rounds=4, after_clifford_depolarization=0.001
        )
    )
    assert not level.has_optimum
    for client in (None, DecoderClient()):
        result = evaluate(teacher(level), level, episodes=200, client=client)
        assert list(result.versus) == ["pymatching"]
    with pytest.raises(InputError, match="Correlated PyMatching refuses"):
        teacher(level, "pymatching-correlated")


def test_a_slow_policy_is_not_taken_for_the_baseline_that_it_is_named_after():
    class Mine:
        def answer(self, level, events):
            return ["none"] * len(events)

    assert evaluate(Mine(), "L1_warmup", episodes=5, name="pymatching").optimum.syndromes == 5


def test_a_users_decoder_is_evaluated(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import pymatching\n"
        "def make(dem):\n"
        "    return pymatching.Matching.from_detector_error_model(dem).decode\n"
    )
    printed = run(
        "--policy", tmp_path / "mine.py:make", "--level", NOISY, "--episodes=2000", "--json"
    )
    result = json.loads(printed)
    assert result["logical_errors"] > 0
    assert result["versus"]["pymatching"]["won"] == result["versus"]["pymatching"]["lost"] == 0


def test_against_a_server(url):
    options = ["--url", url, "--level", NOISY, "--episodes=3000", "--seed=1", "--json"]
    result = json.loads(run("--policy=pymatching-correlated", *options))
    exact = result["optimum"]["policy_error_rate"][0]
    assert result["logical_error_rate"] == pytest.approx(exact, abs=0.03)
    assert (
        result["versus"]["pymatching-correlated"]["won"]
        == 0
        < result["versus"]["pymatching"]["won"]
    )
    with DecoderClient(url) as client:
        evaluate(ConstantPolicy("none"), NOISY, episodes=10, client=client)
        assert client.state().open_episodes == 0


def test_the_optimum_of_a_large_level_is_refused():
    with pytest.raises(InputError, match="at most 25"):
        run("--policy=optimal", "--level=L3_stretch")
