"""Answers as models write them."""

import time

import pytest

from qecwitness.gym import parse_answer
from qecwitness.gym.frames import MAX_ANSWER_CHARS

BOTH = [
    "0:X and 3:X",
    "0:X, and 3:X.",
    "0:X & 3:X",
    "0:X\n3:X",
    "0:X\r\n3:X",
    "Flip 0:X,\n3:X",
    "Flip 0:X and\n3:X",
    "0:X\nand 3:X",
    "Corrections: 0:X\n3:X",
    "- 0:X\n- 3:X",
    "* 0:X\n* 3:X",
    "\u2022 0:X\n\u2022 3:X",
    "Not 5:X, so:\n\n  - 0:X\n\n  - 3:X\n",
    "- 0:X (flips Z1)\n- 3:X: for the boundary",
    "1. 0:X\n2. 3:X",
    "1) **0:X**\n2) **3:X**",
    "1. 0:X 2. 3:X",
    "- Qubit 0: X\n- Qubit 3: X",
    "**0:X**, **3:X**",
    "**0**: X, **3**: X",
    "_0:X_, _3:X_",
    "`0:X` and `3:X`",
    "```\n0:X, 3:X\n```",
    "5:X\n```text\n0:X\n3:X\n```",
    '["0:X", "3:X"]',
    "['0:X', '3:X']",
    '```json\n[\n  "0:X",\n  "3:X"\n]\n```',
    '{"0": "X", "3": "X"}',
    '{"answer": ["0:X", "3:X"], "rejected": ["5:X"]}',
    '[\n {\n  "qubit": 0,\n  "pauli": "X"\n },\n {\n  "qubit": 3,\n  "pauli": "X"\n }\n]',
    '[[0, "X"], [3, "X"]]',
    '{"x": ["0:X", "3:X"], "z": []}',
    r"So $\boxed{0:X,\ 3:X}$, and not 5:X.",
    "Perhaps 5:X\n\n0:X, 3:X",
    "Perhaps 5:X\n0:X, 3:X",
    "- 5:X\n- 6:X\n\n0:X, 3:X",
    "**Answer:** 0:X, 3:X\n\nExplanation: 5:X would leave none",
    "Answer:\n- 0:X\n- 3:X\n\nOther errors: none",
    "Answer: 5:X\nOn reflection, my final answer is 0:X and 3:X.",
    "<think>none</think><answer>\n- 0:X\n- 3:X\n</answer> rather than 5:X",
    "<think>5:X</think>0:X, 3:X",
    "0:X, 3:X <think>or 5:X?</think>",
    "<answer>5:X</answer> No: <answer>0:X, 3:X</answer>",
]
NONE = [
    "<answer>none</answer>",
    "<ANSWER> None. </ANSWER> I considered 3:X.",
    "<answer>none",
    "none</answer>",
    "<think>try 3:X</think> <answer>none</answer>",
    "<think>try <answer>3:X</answer></think>none",
    "try 3:X</think>\nnone",
    "<think>try 3:X <answer>none</answer>",
    "<think>try 3:X\nAnswer: none",
    "none<|im_end|>",
    "**none**",
    "__None__",
    "```\nnone\n```",
    "```none\n```",
    '{"answer": "none"}',
    '{"answer": []}',
    "```json\n[]\n```",
    r"3:X fails, so \boxed{\text{none}}",
    "None. No check has odd parity.",
    "The answer is none, as 3:X would flip a check.",
    "No correction is needed.",
]
NO_ANSWER = [
    "<think>try 3:X",
    "<think>try none",
    "<think>Answer: 3:X</think>",
    "<think>3:X</think> I cannot tell.",
    "3:X</think>",
    "3:X <answer></answer>",
    "none <answer>unsure</answer>",
    "The answer is none of my business",
    "Answer: [see above]",
]


@pytest.mark.parametrize(
    ("text", "meant"), [(text, "0:X, 3:X") for text in BOTH] + [(text, "none") for text in NONE]
)
def test_an_answer_is_read_as_meant_at_half_compliance(text, meant):
    frame, compliance = parse_answer(text, 9)
    assert (str(frame), compliance) == (meant, 0.5)


@pytest.mark.parametrize("text", NO_ANSWER)
def test_thinking_alone_is_no_answer(text):
    assert parse_answer(text, 9) == (None, 0)


@pytest.mark.parametrize(
    "piece",
    [
        "<think>",
        "<answer>",
        "answer:",
        "\n",
        " ",
        ":\n",
        "[",
        "0:X,",
        "0:X\n",
        "1",
        "none ",
        "```a\n",
    ],
)
def test_no_text_is_slow_to_read(piece):
    started = time.process_time()
    parse_answer(f"?{piece * (MAX_ANSWER_CHARS // len(piece) - 2)}?", 9)
    assert time.process_time() - started < 0.2
