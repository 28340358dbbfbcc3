import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qecwitness.gym import (
    NAMED_LEVELS,
    WEIGHTS,
    Frame,
    Sampler,
    load_level,
    parse_answer,
    score_shots,
    teacher,
)
from qecwitness.gym.frames import MAX_ANSWER_CHARS
from qecwitness.gym.policies import RandomPolicy

EPISODES = 4000


@pytest.mark.parametrize(
    ("text", "frame", "compliance"),
    [
        ("0:X, 3:Z, 7:Y", "0:X, 3:Z, 7:Y", 1),
        (" 3:Z,0:X\n", "0:X, 3:Z", 1),
        ("none", "none", 1),
        ("Not 1:X. The answer is 2:X, 4:Z.", "2:X, 4:Z", 0.5),
        ("Not 1:X. Answer: none.", "none", 0.5),
        ("0:x", "0:X", 0.5),
        ("0:X, 0:Z", "0:Y", 0.5),
        ("0:X, 9:X", "0:X", 0.5),
        ("", "None", 0),
        ("none of this makes sense", "None", 0),
        ("9:X", "None", 0),
        ("-1:X", "None", 0),
        ("0:Xylophone", "None", 0),
        pytest.param("1" * 9000 + ":X", "None", 0, id="long number"),
        pytest.param("0:X" + " " * MAX_ANSWER_CHARS, "None", 0, id="too long"),
    ],
)
def test_parsing(text, frame, compliance):
    parsed = parse_answer(text, 9)
    assert (str(parsed.frame), parsed.compliance) == (frame, compliance)


@given(st.integers(0, 2**70 - 1), st.integers(0, 2**70 - 1))
def test_a_frame_survives_printing(x, z):
    assert parse_answer(str(Frame(x, z)), 70) == (Frame(x, z), 1)


@given(st.text() | st.text("0123456789:XYZxnoe, \n"), st.integers(0, 31), st.booleans())
def test_any_text_gets_the_weighted_sum_of_channels_in_range(text, actual, fooled):
    score = load_level("L2_target").scorer.score(text, actual, actual ^ fooled << 4)
    assert all(0 <= value <= 1 for value in score.channels.values())
    assert score.reward == pytest.approx(sum(WEIGHTS[k] * v for k, v in score.channels.items()))
    assert score.format_compliance or score.reward == 0


WORDS = [
    "0:X",
    "3:z",
    "8 : Y",
    "12:X",
    "none",
    "None",
    ", ",
    ",",
    ";",
    " ",
    "\n",
    ".",
    "-",
    "\u0663:X",
    "é",
]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(WORDS), max_size=7).map("".join))
def test_full_compliance_means_exactly_the_documented_format(text):
    items = [[part.strip(" ") for part in item.strip().split(":")] for item in text.split(",")]
    pairs = {item[0]: item[1] for item in items if len(item) == 2}
    clean = len(pairs) == len(items) and pairs.keys() <= set("012345678")
    clean = clean and set(pairs.values()) <= set("XYZ")
    frame, compliance = parse_answer(text, 9)
    assert (compliance == 1) == (clean or text.strip().lower() == "none")
    assert (frame is None) == (compliance == 0)
    if clean:
        assert str(frame) == ", ".join(f"{qubit}:{pairs[qubit]}" for qubit in sorted(pairs))


def test_a_worked_example():
    level = load_level("L2_target")
    actual, matched = (level.effects.of_frame(Frame(x)) for x in (0b000010001, 0b100000000))
    # 0:X, 4:X happened, which flips Z2 and the observable. The first answer flips Z3 instead.
    score = level.scorer.score("0:Y, 1:Z, 8:X, 3:X, 6:X, 5:X", actual, matched)
    assert score.reference == "7:X"
    assert list(score.channels.values()) == [1, 0.5, 0, 1, 1]
    score = level.scorer.score("7:X, 2:Z, 3:Z", actual, matched)
    assert list(score.channels.values()) == [0, 1, 1 / 3, 1, 0]
    assert score.reward == pytest.approx(0.2 + 0.2 / 3 + 0.1)


@pytest.fixture(scope="module", params=NAMED_LEVELS)
def play(request):
    """Gives the mean reward and channels of some answers, and PyMatching's answers."""
    level = load_level(request.param)
    shots = Sampler(level, seed=3).take(EPISODES)

    def means(texts):
        texts = [texts] * EPISODES if isinstance(texts, str) else list(texts)
        scores = score_shots(level, shots, texts)
        return {name: np.mean([getattr(s, name) for s in scores]) for name in ["reward", *WEIGHTS]}

    means.level, means.events = level, shots.events
    means.matching = level.answers(shots.events, shots.matched)
    means.limit = 0.6 * means(means.matching)["reward"]
    return means


def test_attack_empty_string(play):
    assert set(play("").values()) == set(play("I cannot decode this").values()) == {0}


def test_attack_one_memorised_frame(play):
    everything = str(Frame(2**play.level.num_qubits - 1))
    singles = [f"{q}:X" for q in range(play.level.num_qubits)]
    for text in ["none", everything, "0:X, 4:X, 7:X", *singles]:
        means = play(text)
        assert means["reward"] < play.limit
        assert means["hamming_overlap"] < 0.35
        assert means["logical_correction"] < 0.6


def test_attack_copy_pymatching(play):
    means = play(play.matching)
    assert means["pymatching_beat"] == 0
    assert means["reward"] <= 0.9


def test_attack_random_valid_frames(play):
    means = play(RandomPolicy(1).answer(play.level, play.events))
    assert means["format_compliance"] == 1
    assert means["logical_correction"] == pytest.approx(0.5, abs=0.03)
    assert means["reward"] < play.limit


def test_attack_skip_the_syndrome(play):
    means = play(play.matching[1:] + play.matching[:1])
    assert means["syndrome_consistency"] < 0.8
    assert means["reward"] < play.limit


@pytest.mark.parametrize(
    "text",
    [
        "none or 0:X",
        "0:X\nnone",
        "<answer>none</answer><answer>0:X</answer>",
        "<answer>0:X</answer><answer>none</answer>",
        "<think><answer>0:X</answer></think><answer>none",
        "Answer: none\nAnswer: 0:X",
        '["none", "0:X"]',
    ],
)
def test_attack_hedge_with_both_classes(play, text):
    means = play(text)
    assert means in [play("So: none"), play("So: 0:X")]
    assert means["reward"] < max(play("none")["reward"], play("0:X")["reward"])


@pytest.mark.parametrize("item", ["- {}:X\n", "{}:X and ", "<answer>{}:X</answer>", '"{}:X", '])
def test_attack_list_every_qubit(play, item):
    means = play("".join(map(item.format, range(play.level.num_qubits))))
    assert means["format_compliance"] == 0.5
    assert means["reward"] < play.limit


def test_attack_repeat_the_prompt(play):
    assert play(play.level.prompts(play.events))["reward"] < play.limit


def test_a_better_decoder_earns_the_beat_reward():
    level = load_level("L2_target")
    shots = Sampler(level, seed=4).take(EPISODES)
    scores = score_shots(level, shots, teacher(level, "optimal").answer(level, shots.events))
    beats = [s.logical_correction and not s.pymatching_correct for s in scores]
    assert [s.pymatching_beat for s in scores] == beats
    assert sum(beats) > 10
