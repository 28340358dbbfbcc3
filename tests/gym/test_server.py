import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from levels import HYPEREDGES

from qecwitness.errors import InputError
from qecwitness.gym import WEIGHTS, DecoderClient, teacher
from qecwitness.gym.evaluation import evaluate


@pytest.fixture(scope="module")
def http(url):
    with httpx.Client(base_url=url) as made:
        yield made


def test_an_episode_over_plain_http(http):
    posed = http.post("/reset", json={"level": "L2_target", "episode_id": "chosen"}).json()
    seen = posed["observation"]
    told = {name for name, value in seen.items() if value}
    assert told == {"prompt", "level", "episode_id", "syndrome", "logical_basis"}
    assert (posed["reward"], posed["done"], len(seen["episode_id"])) == (None, False, 32)
    assert seen["episode_id"] not in http.get("/state").text

    text = http.post("/decode", json={k: seen[k] for k in ("level", "syndrome")}).json()["text"]
    action = {"action": {"episode_id": seen["episode_id"], "text": text}}
    scored = http.post("/step", json=action).json()
    assert scored["done"] and scored["reward"] in (0.5, 0.9)
    assert scored["observation"]["rewards"].keys() == WEIGHTS.keys()
    assert http.post("/step", json=action).status_code == 410


@pytest.mark.parametrize("path", ["/healthz", "/docs", "/openapi.json", "/state", "/", "/web"])
def test_pages_answer(http, path):
    assert http.get(path).status_code == 200


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/reset", '{"level": "L7"}', "no level"),
        ("/reset", '{"level": 3}', "level"),
        ("/reset", '{"levle": "L2_target"}', "levle"),
        ("/reset", '{"self": 1, "level": ""}', "self"),
        ("/reset", '{"level": "d=25"}', "--level"),
        ("/reset", '{"level": "\\ud800"}', "level"),
        ("/reset", '{"seed": NaN}', "seed"),
        ("/reset", "{", "JSON"),
        ("/reset", "[]", "body"),
        pytest.param("/reset", "[" * 100_000, "pars", id="deep"),
        ("/step", "{}", "action"),
        ("/step", '{"action": {"text": "none"}}', "episode_id"),
        ("/step", '{"action": {"episode_id": "x", "text": "none"}}', "not open"),
        ("/step", '{"action": {"episode_id": "\\ud800", "text": "none"}}', "episode_id"),
        ("/step", '{"action": {"episode_id": "x", "text": NaN}}', "text"),
        pytest.param("/step", " " * 5_000_000, "Large", id="large"),
        ("/decode", '{"level": "L1_warmup", "syndrome": [1]}', "8 detectors"),
        ("/decode", '{"level": "L1_warmup", "syndrome": [-1, 1e99]}', "syndrome"),
        ("/decode", '{"level": "L1_warmup", "syndrome": "1"}', "syndrome"),
        ("/batch/reset", '{"count": 8000, "level": "d=7"}', "at most"),
    ],
)
def test_wrong_input_gets_a_4xx_with_the_cause(http, path, body, cause):
    response = http.post(path, content=body, headers={"content-type": "application/json"})
    assert 400 <= response.status_code < 500
    assert cause in response.text


def test_only_files_given_at_the_start_are_levels(http, url, repetition_file):
    assert http.post("/reset", json={"level": str(repetition_file)}).status_code == 422
    with DecoderClient(url) as client:
        assert len(client.reset(repetition_file).syndrome) == 12


def test_a_seed_does_not_let_a_client_work_out_the_outcomes(url):
    with DecoderClient(url) as remote:
        served, local = (c.sample(50, "L2_target", seed=1) for c in (remote, DecoderClient()))
    assert (served != local).any()


def test_openenvs_client_plays_in_many_sessions_each_with_its_own_curriculum(url, http):
    from openenv.core.generic_client import GenericEnvClient

    baseline = DecoderClient()

    async def session(decodes, episodes):
        async with GenericEnvClient(base_url=url) as env:
            for _ in range(episodes):
                await env.reset(level="L3_stretch")  # abandoned
                seen = (await env.reset()).observation
                text = baseline.decode(seen["level"], seen["syndrome"])
                result = await env.step({"text": text if decodes else "none"})
                assert result.done and result.observation["reference"] == text
            with pytest.raises(RuntimeError, match="already answered"):
                await env.step({"text": "none"})
            state = await env.state()
            assert state["step_count"] == state["open_episodes"] == episodes
            return state["curriculum"]["level"]

    async def everyone():
        others = (session(True, 5) for _ in range(30))
        return await asyncio.gather(session(True, 200), session(False, 200), *others)

    assert asyncio.run(everyone()) == ["L2_target"] + ["L1_warmup"] * 31


def test_a_session_survives_wrong_input(url):
    from websockets.sync.client import connect

    with connect(url.replace("http", "ws") + "/ws") as socket:
        for data, kind in [({"level": "L7"}, "error"), ({}, "observation")]:
            socket.send(json.dumps({"type": "reset", "data": data}))
            assert json.loads(socket.recv())["type"] == kind


def test_openenv_validates_the_package_and_the_server(url, tmp_path):
    # The validator hashes its whole folder, which in a checkout holds a virtual environment.
    shutil.copy(Path(__file__).parents[2] / "openenv.yaml", tmp_path)
    for arguments in (["--level=static", tmp_path], ["--url", url]):
        command = [sys.executable, "-m", "openenv.cli", "validate", *arguments]
        assert "Verdict: PASS" in subprocess.check_output(command, text=True)


def test_a_taken_port_is_a_clear_error(url):
    from qecwitness.gym.server import create_app, serve

    with pytest.raises(InputError, match="--port"):
        serve(create_app(), port=httpx.URL(url).port)


def test_a_model_with_hyperedges_is_served(url):
    with DecoderClient(url) as client:
        level = client.level("hamming.dem")
        assert level.circuit.approx_equals(HYPEREDGES, atol=1e-12)
        result = evaluate(teacher(level), level, episodes=2000, client=client)
    assert result.logical_error_rate == pytest.approx(result.optimum.logical_error_rate, abs=0.02)
