"""From `test` to training and back."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

pytest.importorskip("trl")

from qecwitness.cli.main import build_app
from qecwitness.errors import InputError
from qecwitness.gym import teacher
from qecwitness.gym.bits import from_ints
from qecwitness.gym.policies import DecoderPolicy
from qecwitness.model.gf2 import mask_of
from qecwitness.policy import load_policy
from qecwitness.train import labels, train
from qecwitness.train.logs import read_records
from qecwitness.train.witnesses import read_witnesses


def findings(policy, out):
    arguments = [policy / "circuit.stim", "--decoder", policy, "--out", out]
    options = ["--replays=500", "--workers=1", "--deadline=60", "--json"]
    done = CliRunner().invoke(build_app(), ["test", *map(str, arguments), *options])
    (run,) = json.loads(done.stdout)["runs"]
    assert run["exhaustive_weight"] >= 1
    assert done.exit_code == bool(run["findings"])
    return run["findings"]


@pytest.fixture(scope="module")
def caught(undertrained, tmp_path_factory):
    out = tmp_path_factory.mktemp("witnesses")
    (finding,) = findings(undertrained.folder, out)
    assert finding["kind"] == "miscorrection"
    return out, finding


def test_training_on_witnesses_leaves_nothing_to_find(undertrained, caught, tmp_path):
    options = {"steps": 200, "batch_size": 64, "learning_rate": 3e-3, "eval_episodes": 8}
    level, start = undertrained.level, undertrained.folder
    fixed = train("sft", level, tmp_path / "fixed", model=start, witnesses=caught[:1], **options)
    assert findings(fixed.folder, tmp_path / "after") == []


def test_the_reference_labels_a_witness_whoever_teaches(
    undertrained, caught, tmp_path, monkeypatch
):
    level = undertrained.level
    events = from_ints([mask_of(caught[1]["syndrome"])], level.num_detectors)
    right = teacher(level).predict
    # A teacher that is always wrong: only the witness can put its own syndrome right.
    wrong = DecoderPolicy(lambda events: right(events) ^ 1)
    monkeypatch.setattr(labels, "teacher", lambda _, name=None: wrong if name else teacher(level))
    options = {"steps": 100, "batch_size": 64, "width": 32, "eval_episodes": 8}
    for name, witnesses in [("with", caught[:1]), ("without", [])]:
        train("sft", level, tmp_path / name, teacher="pymatching", witnesses=witnesses, **options)
        answer = load_policy(tmp_path / name).predict(events)
        assert np.array_equal(answer, right(events)) == bool(witnesses)


def test_grpo_takes_witnesses_as_episodes(undertrained, caught, tmp_path):
    options = {"model": undertrained.folder, "steps": 2, "batch_size": 128, "eval_episodes": 8}
    train("grpo", undertrained.level, tmp_path, witnesses=[caught[1]["witness"]], **options)
    records = read_records(tmp_path / "metrics.jsonl")
    assert next(r for r in records if "loss" in r)["level_mix"]["witnesses"] == 1 / 16


def test_a_folders_witnesses_are_known_by_their_content(undertrained, caught, tmp_path):
    shutil.copy(caught[1]["witness"], tmp_path / "renamed.json")
    (tmp_path / "results-1.json").write_text('{"format": 1, "runs": []}')
    assert len(read_witnesses([tmp_path], undertrained.level).events) == 1


def test_a_witness_of_another_circuit_is_refused(caught, tmp_path):
    with pytest.raises(InputError, match="not a witness for L2_target"):
        train("sft", "L2_target", tmp_path / "out", witnesses=caught[:1])
