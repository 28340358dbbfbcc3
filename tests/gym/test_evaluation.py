import json

import pytest
from typer.testing import CliRunner

from qecwitness.cli.main import build_app
from qecwitness.errors import InputError
from qecwitness.gym import DecoderClient, load_level, open_policy, teacher
from qecwitness.gym.evaluation import evaluate, exact_error_rate
from qecwitness.gym.policies import ConstantPolicy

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
    low, high = exact_error_rate(policy, NOISY, 100)
    assert low < exact_error_rate(policy, NOISY, 1 << 16)[0] < high


def test_unparseable_text_is_always_an_error():
    result = evaluate(ConstantPolicy("?"), "L1_warmup", episodes=300)
    assert (result.logical_error_rate, result.mean_reward) == (1, 0)
    assert result.optimum.policy_error_rate[0] == pytest.approx(1)


def test_the_command_writes_json_and_plots(tmp_path):
    options = ["--policy=random", "--level=L1_warmup", "--episodes=2000", "--seed=1"]
    printed = json.loads(run(*options, "--json", "--out", tmp_path))
    assert printed == json.loads((tmp_path / "evaluation.json").read_text())
    assert printed["interval"][0] < printed["logical_error_rate"] == pytest.approx(0.5, abs=0.04)
    assert f"{printed['mean_reward']:.4f}" in run(*options)
    assert printed["optimum"] is None
    for plot in ("error_rate.png", "channels.png"):
        assert (tmp_path / plot).read_bytes().startswith(b"\x89PNG")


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
