"""`eval` on recorded shots, and on code that answers in text."""

import json

import numpy as np
import pymatching
import pytest
import stim
from levels import memory, record
from typer.testing import CliRunner

from qecwitness.cli.main import build_app
from qecwitness.errors import InputError
from qecwitness.gym import load_level, read_recorded

MODEL = memory(distance=3, rounds=3, p=0.01).detector_error_model(decompose_errors=True)
NARROW = memory("repetition_code:memory", 3, 2, 0.05).detector_error_model()


def run(*arguments):
    arguments = ["eval", "--json", *map(str, arguments)]
    return json.loads(CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout)


def test_recorded_shots_are_scored_as_pymatching_itself_scores_them(tmp_path):
    MODEL.to_file(level := tmp_path / "fitted.dem")
    detectors, observables = record(MODEL, tmp_path, 3000)
    events = stim.read_shot_data_file(path=detectors, format="b8", num_detectors=24)
    flips = stim.read_shot_data_file(path=observables, format="01", num_observables=1)
    wrong = int((pymatching.Matching(MODEL).decode_batch(events) != flips).sum())
    files = ["--level", level, "--detectors", detectors, "--observables", observables]
    result = run(*files, "--versus", observables, "--versus", "zeros")
    assert (result["episodes"], result["logical_errors"]) == (3000, wrong)
    assert (result["recorded"], result["optimum"]) == (True, None)
    oracle, zeros = result["versus"][str(observables)], result["versus"]["zeros"]
    assert (oracle["won"], oracle["lost"]) == (0, wrong)
    assert zeros["won"] - zeros["lost"] == flips.sum() - wrong
    assert result["seconds_per_shot"] > 0 < zeros["seconds_per_shot"]
    first = run(*files, "--policy=zeros", "--episodes=100")
    assert first["logical_errors"] == flips[:100].sum()


@pytest.mark.parametrize("suffix", ["01", "b8", "dets", "hits", "ptb64", "r8"])
def test_each_of_stims_formats_reads_alike_however_it_was_saved(tmp_path, suffix):
    level = load_level(NARROW)
    plain = read_recorded(level, *record(NARROW, tmp_path, 128))
    paths = record(NARROW, tmp_path, 128, (suffix, suffix))
    if suffix in ("01", "dets", "hits"):
        for path in paths:
            text = path.read_text() + "\n" * (suffix != "hits")
            path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    for ours, theirs in zip(read_recorded(level, *paths), plain, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("suffix", ["01", "b8", "hits", "r8"])
@pytest.mark.parametrize("other", ["wide", "narrow", "one more"])
def test_a_file_of_another_width_is_refused_by_name(tmp_path, suffix, other):
    wider = NARROW + stim.DetectorErrorModel("error(0.3) D6")
    written, read = {"wide": (MODEL, NARROW), "narrow": (NARROW, MODEL)}.get(other, (wider, NARROW))
    if (suffix, other) == ("hits", "narrow"):
        pytest.skip("hits does not say its width")
    with pytest.raises(InputError, match=f"events0.{suffix}"):
        read_recorded(load_level(read), *record(written, tmp_path, 300, (suffix, "01")))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("short.01", "0\n" * 49, r"50 shots .*short.01 holds 49"),
        ("wide.01", "00\n" * 50, "wide.01 does not hold shots of the 1 observables"),
        ("empty.01", "", "empty.01 holds no shots"),
        ("events.dets", "shot D0\n" * 50, "events.dets does not hold"),
        ("flips.csv", "0\n" * 50, "format of .*flips.csv"),
        ("missing.01", None, "Cannot read .*missing.01"),
    ],
)
def test_wrong_observables_are_refused_by_name(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read_recorded(load_level(NARROW), record(NARROW, tmp_path, 50)[0], tmp_path / name)


def test_one_file_without_the_other_is_refused(tmp_path):
    with pytest.raises(InputError, match="both"):
        run("--detectors", record(MODEL, tmp_path, 5)[0])


TEXT_POLICIES = """
def note(prompts):
    with open(__file__ + ".asked", "a") as file:
        file.writelines(prompt.strip() + "\\n" for prompt in prompts)
    return ["none"] * len(prompts)

def one(prompt):
    return note([prompt])[0]

def many(prompts):
    return note(prompts + [])

class Mine:
    def answer(self, level, events):
        return note(level.prompts(events, "compact"))

def broken(prompt):
    return "none" if prompt.endswith("L2 =") else 1 / 0
"""


@pytest.mark.parametrize("name", ["one", "many", "Mine"])
def test_code_that_answers_in_text_is_asked_once_for_each_syndrome(tmp_path, name):
    (tmp_path / "mine.py").write_text(TEXT_POLICIES)
    options = ["--level=d=3,rounds=1,p=0.01", "--episodes=2000", "--seed=0"]
    result = run(f"--policy={tmp_path}/mine.py:{name}", "--prompt-style=compact", *options)
    assert result["logical_errors"] == run("--policy=zeros", *options)["logical_errors"]
    # The empty syndrome also tells which kind of function it is.
    asked = [line for line in (tmp_path / "mine.py.asked").read_text().split("\n") if "D" in line]
    assert len(asked) == len(set(asked)) == 255


def test_an_exception_in_a_text_policy_is_the_users_error(tmp_path):
    (tmp_path / "mine.py").write_text(TEXT_POLICIES)
    with pytest.raises(InputError, match=r"broken raised ZeroDivisionError: .* at mine.py:18"):
        run(f"--policy={tmp_path}/mine.py:broken", "--prompt-style=compact", "--episodes=100")
    with pytest.raises(InputError, match="Given a prompt instead, it raised ZeroDivisionError"):
        run(f"--policy={tmp_path}/mine.py:broken", "--episodes=100")


def test_one_dets_file_may_hold_both_even_if_nothing_flipped(tmp_path):
    (path := tmp_path / "both.dets").write_text("shot D0\nshot\n")
    events, flips = read_recorded(load_level(NARROW), path, path)
    assert (events.tolist(), flips.tolist()) == ([[1], [0]], [[0], [0]])


def test_a_rival_that_cannot_take_the_level_declines_it():
    assert list(run("--level=d=4", "--episodes=9", "--versus=optimal")["declined"]) == ["optimal"]
