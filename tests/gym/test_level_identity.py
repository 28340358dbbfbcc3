"""The environment plays the level that was asked for, whatever its file is called."""

import os
import pickle
import shutil

import pytest
import stim

from qecwitness.errors import InputError
from qecwitness.gym import DecoderClient, Level, load_level
from qecwitness.gym.evaluation import evaluate
from qecwitness.gym.policies import ConstantPolicy


def memory(p):
    return stim.Circuit.generated(
        "repetition_code:memory", distance=5, rounds=2, before_round_data_depolarization=p
    )


def busy_share(client, level):
    return client.sample(1000, level, distribution="natural").any(axis=1).mean()


def test_a_rewritten_file_is_read_again_and_old_observations_keep_their_circuit(tmp_path):
    path, client = tmp_path / "sweep.stim", DecoderClient(seed=0)
    memory(0.001).to_file(path)
    before, seen = path.stat(), client.reset(path, distribution="natural")
    memory(0.301).to_file(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert busy_share(client, seen.level) < 0.1 < 0.5 < busy_share(client, path)


def test_a_relative_path_follows_the_working_folder(tmp_path, monkeypatch):
    client = DecoderClient()
    for p in (0.01, 0.02):
        (tmp_path / str(p)).mkdir()
        monkeypatch.chdir(tmp_path / str(p))
        memory(p).to_file("mine.stim")
        assert client.level("mine.stim").circuit == memory(p)


def test_every_observations_level_can_be_passed_back_after_the_caches_forget_it():
    client, circuit = DecoderClient(), memory(0.01)
    keys = {}
    for _ in range(40):
        circuit.append("TICK")  # the caller goes on changing one object
        keys[client.reset(circuit, distribution="natural").level] = circuit.copy()
    assert len(keys) == 40
    for key, played in keys.items():
        assert client.level(key).circuit == load_level(key).circuit == played


def test_a_level_that_only_bears_a_known_name_is_not_that_level():
    real, client = load_level("L1_warmup"), DecoderClient()
    other = Level(real.name, load_level("d=3,rounds=1,p=0.01").circuit, real.spec)
    seen = client.reset(other)
    client.step(seen.episode_id, "none")
    assert client.level(seen.level).circuit == other.circuit
    assert client.state().curriculum.episodes == 0
    assert client.reset(pickle.loads(pickle.dumps(real))).level == "L1_warmup"


def test_a_server_refuses_a_namesake_of_its_circuit(url, repetition_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with DecoderClient(url) as client:
        seen = client.reset(repetition_file.name)
        memory(0.001).to_file(namesake := tmp_path / repetition_file.name)
        for level in (namesake, namesake.name, load_level(namesake), memory(0.001)):
            with pytest.raises(InputError, match="does not have the circuit"):
                client.reset(level)
            with pytest.raises(InputError, match="does not have the circuit"):
                evaluate(ConstantPolicy("none"), level, episodes=1, client=client)
        with pytest.raises(InputError, match="Cannot read"):
            client.reset(f"missing/{repetition_file.name}")
        with pytest.raises(InputError, match="no level"):
            client.reset("folder/L2_target")
        assert client.level(seen.level).circuit == stim.Circuit.from_file(repetition_file)


def test_a_server_knows_its_circuit_under_any_name(url, repetition_file, tmp_path):
    copy = shutil.copy(repetition_file, tmp_path / "renamed.stim")
    with DecoderClient(url) as client:
        levels = [repetition_file.name, copy, stim.Circuit.from_file(copy), client.level(copy)]
        assert len({client.reset(level).level for level in levels}) == 1
