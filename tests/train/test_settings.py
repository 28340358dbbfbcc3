"""What needs no training stack: recipes, refusals, the curriculum and the choice of examples."""

import subprocess
import sys

import numpy as np
import pytest
import stim

from qecwitness.errors import InputError
from qecwitness.gym import DecoderClient, Sampler, load_level, score_shots
from qecwitness.policy import is_policy, load_policy
from qecwitness.train import folder, recipes, train
from qecwitness.train.schedule import LevelSchedule, path_to
from qecwitness.train.selection import Selector
from qecwitness.train.witnesses import rehearsed


@pytest.mark.parametrize(
    ("stage", "options", "message"),
    [
        ("sft", {"steps": -1}, "steps=-1"),
        ("sft", {"learning_rate": float("nan")}, "learning_rate=nan"),
        ("sft", {"teacher": "pymaching"}, "Did you mean 'pymatching'"),
        ("sft", {"preset": "qubit-medik"}, "Did you mean 'qubit-medic'"),
        ("sft", {"stepz": 3}, "stepz"),
        ("sft", {"width": 50}, "multiple of 32"),
        ("sft", {"load_in_4bit": True}, "name a pretrained model"),
        ("sft", {"model": "./no-such-folder"}, "not a folder"),
        ("sft", {"witnesses": ["no-such-witness.json"]}, "Cannot read"),
        ("sft", {"threads": 0}, "threads=0"),
        ("grpo", {"batch_size": 12}, "whole number of groups"),
        ("grpo", {"generations": 1}, "generations=1"),
        ("dpo", {}, "stage='dpo'"),
    ],
)
def test_wrong_input_is_refused_before_anything_is_written(tmp_path, stage, options, message):
    with pytest.raises(InputError, match=message):
        train(stage, "L1_warmup", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_optimum_cannot_teach_a_large_level(tmp_path):
    with pytest.raises(InputError, match="at most 25"):
        train("sft", "L3_stretch", tmp_path / "out", teacher="optimal")


def test_a_level_too_quiet_to_learn_from_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be balanced"):
        train("sft", "d=3,p=1e-9", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="not a training run"):
        train("sft", "L1_warmup", tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]


def test_two_runs_cannot_share_a_folder(tmp_path):
    with (
        folder.claim(tmp_path, {"steps": 1}, []),
        pytest.raises(InputError, match="Another process"),
        folder.claim(tmp_path, {"steps": 1}, []),
    ):
        pass
    with (
        pytest.raises(InputError, match="steps=1, not 2"),
        folder.claim(tmp_path, {"steps": 2}, []),
    ):
        pass


@pytest.mark.parametrize("stage", ["sft", "grpo"])
def test_the_preset_is_the_blogs_recipe_and_options_override_it(stage):
    given = recipes.with_preset("qubit-medic", {"steps": 7, "lora_rank": None})
    recipe = recipes.resolve(stage, load_level("L1_warmup"), None, given, {})
    assert recipe.model == "Qwen/Qwen2.5-3B-Instruct"
    assert (recipe.load_in_4bit, recipe.lora_rank, recipe.teacher) == (True, 16, "pymatching")
    assert recipe.steps == 7


def test_without_the_extra_the_command_says_how_to_get_it(tmp_path):
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from qecwitness.policy import is_policy\n"
        "assert is_policy('owner/name') and not {'numpy', 'huggingface_hub'} & set(sys.modules)\n"
        "from qecwitness.cli.main import main; main()"
    )
    arguments = ["train", "sft", "--level", "L1_warmup", "--out", str(tmp_path / "out")]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 2, done.stderr
    assert "--extra train" in done.stderr
    assert not (tmp_path / "out").exists()


def test_only_folders_and_hub_ids_are_policies(tmp_path):
    assert is_policy(str(tmp_path))
    assert is_policy("owner/name-1.5B")
    assert not any(map(is_policy, ["pymatching", "a/b.py:make", "a/b.py", "pkg:make", "a/b/c"]))


@pytest.mark.parametrize(
    ("manifest", "message"),
    [(None, "not a trained policy"), ('{"format": 2}', "Upgrade"), ("{", "damaged")],
)
def test_a_folder_that_is_no_policy_is_refused(tmp_path, manifest, message):
    if manifest:
        (tmp_path / "policy.json").write_text(manifest)
    with pytest.raises(InputError, match=message):
        load_policy(tmp_path)


def test_only_right_answers_bring_a_promotion_forward():
    client = DecoderClient()
    levels = path_to(client.level("L3_stretch"), client, None)
    assert [level.name for level in levels] == ["L1_warmup", "L2_target", "L3_stretch"]
    assert path_to(levels[2], client, "L2_target") == levels[1:]
    assert path_to(levels[0], client, "L2_target") == levels[:1]
    schedule, shots = LevelSchedule(levels, 1000), Sampler(levels[0], seed=0).take(200)
    schedule.record(levels[0], score_shots(levels[0], shots, ["none"] * 200), 10)
    assert [schedule.level_at(step) for step in (99, 100, 200)] == levels
    right = levels[0].answers(shots.events, shots.matched)
    schedule.record(levels[0], score_shots(levels[0], shots, right), 20)
    assert [schedule.level_at(step) for step in (19, 20, 200)] == levels


def test_every_witness_has_its_turn_even_in_small_batches():
    turns = [turn for batch in range(40) for turn in rehearsed(5, batch, 4)]
    assert turns == [0, 1, 2, 3, 4] * 2
    assert rehearsed(2, 9, 256) == [0, 1]
    assert rehearsed(0, 9, 256) == []


@pytest.mark.parametrize(
    "source",
    [
        "L2_target",
        "L3_stretch",
        stim.Circuit.generated(
            "repetition_code:memory", distance=5, rounds=9, after_clifford_depolarization=0.01
        ),
    ],
)
def test_selection_prefers_syndromes_that_matching_gets_wrong(source):
    level = load_level(source)
    shots = Sampler(level, "natural", 0).take(30_000)
    distinct, order = Selector(level)(shots.events, 3000, np.random.default_rng(0))
    assert len(order) == 3000
    assert len(np.unique(distinct, axis=0)) == len(distinct)
    wrong = (shots.flips != shots.matched).any(axis=1)
    seen, failed = {}, {}
    for row, bad in zip(map(bytes, shots.events), wrong, strict=True):
        seen[row], failed[row] = seen.get(row, 0) + 1, failed.get(row, 0) + int(bad)
    chosen = np.mean([failed[row] / seen[row] for row in map(bytes, distinct[order])])
    assert chosen > 3 * wrong.mean()
