"""Finds the answer in what a model wrote around it: thinking, tags, labels, lists and markup.

The result is always one answer, found from the text alone. So no wording can earn more than that
answer would by itself, and offering several gains nothing.
"""

import re

NO_CORRECTION = "none"

# Every repeat is possessive or bounded, so matching never backtracks and takes linear time.
PAIR = r"(?<![\w.-])(\d{1,9}+) {0,3}+: {0,3}+([XYZ])\b"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.ASCII | re.IGNORECASE)


_THINKING_TAG = _pattern(r"<(/?)(?:think|thinking|thought|reasoning|scratchpad)>")
_ANSWER_OPENS = _pattern(r"<(?:final_)?answer>")
_ANSWER_CLOSES = _pattern(r"</(?:final_)?answer>")
_LABEL = _pattern(r"\banswer(?: ?+:| is\b:?+)")
_PLAIN_FORMS = [
    (_pattern(r"\\boxed\b"), " answer: "),
    # Other tags, special tokens and code fences end a list.
    (_pattern(r"<[/|]?+[a-z_]{1,20}+\|?+>|```(?:(?!none)[a-z]++)?"), "\n\n"),
    (_pattern(r"(?m)^[ \t]*+(?:[-*+\u2022\u2013]|\(?\d{1,3}+[.)])[ \t]"), "\N{BULLET}"),
    # Emphasis, quotes and LaTeX commands.
    (_pattern(r"(?:[*_`\"'$ \t\xa0]|\\[a-z]*+)++"), " "),
    # {qubit: 3, pauli: X}, [3, X] and qubit 3: X.
    (_pattern(r"\{\s*+qubit ?: ?(\d++) ?,\s*+\w++ ?: ?([XYZ])\s*+\}"), r"\1:\2"),
    (_pattern(r"[\[(]\s*+(\d++) ?,\s*+([XYZ])\s*+[\])]"), r"\1:\2"),
    (_pattern(r"\bq(?:ubit)? ?(?=\d++ ?:)"), ""),
    (_pattern(r"\bno corrections?+(?: is| are)?+(?: needed| required| necessary)?+\b"), "none"),
    # An empty list, as the whole text, its first field or the labelled answer.
    (_pattern(r"(\A[\s{]*+(?:\w++ ?:)?|answer ?:)\s*+\[\s*+\]"), r"\1 none"),
]
_RUN = _pattern(rf"{PAIR}(?:(?:[ ,;&+\[\](){{}}]|and\b|\d{{1,3}}+[.)] )++{PAIR})*+")
_NONE_ALONE = _pattern(rf"\W*+{NO_CORRECTION} ?+(?:[^\w ]|\Z)")
_ENDS_IN_NONE = _pattern(rf"\b{NO_CORRECTION}\W*+\Z")
_OPENS_WITH_PAIR = _pattern(rf"\W*+(?:and )?+{PAIR}")
_NO_WORDS = _pattern(r"\W*+\Z")
_REMARK = _pattern(r" ?+(?:[^\w ]|\Z)")
_GOES_ON = _pattern(r" ?+(?:,|(?:, )?and) ?+\Z")


def find_answer(text: str) -> str:
    """Text with the pairs of the answer, or `none`. It is empty if no answer is given."""
    said, unfinished = _without_thinking(text)
    *before, tagged = _ANSWER_OPENS.split(f"{said}\n{unfinished}")
    if before:
        said, unfinished = _ANSWER_CLOSES.split(tagged)[0], ""
    said, unfinished = _plain(said), _plain(unfinished)
    for labelled in reversed(_LABEL.split(f"{said}\n\n{unfinished}")[1:]):
        if _NONE_ALONE.match(labelled) or _OPENS_WITH_PAIR.match(labelled):
            return next(iter(_answers(labelled.lstrip())), "")
    if _ENDS_IN_NONE.search(said):
        return NO_CORRECTION
    return ["", *_answers(said)][-1]


def _without_thinking(text: str) -> tuple[str, str]:
    """The text outside thinking, and thinking that is never closed.

    A chat template may open the thinking itself, so a closing tag needs no opening one.
    """
    parts = _THINKING_TAG.split(text)
    texts, opens = parts[::2], [slash == "" for slash in parts[1::2]]
    said = [
        each
        for each, after_opening, before_opening in zip(
            texts, [False, *opens], [*opens, True], strict=True
        )
        if before_opening and not after_opening
    ]
    return "\n\n".join(said), texts[-1] if opens and opens[-1] else ""


def _plain(text: str) -> str:
    for pattern, replacement in _PLAIN_FORMS:
        text = pattern.sub(replacement, text)
    return text


def _answers(text: str) -> list[str]:
    """Each run of pairs, and each `none` that opens a line. A list over several lines is one."""
    answers: list[str] = []
    in_list = in_bullets = False
    for line in text.splitlines():
        bullet, runs = line.startswith("\N{BULLET}"), list(_RUN.finditer(line))
        opens = _OPENS_WITH_PAIR.match(line) is not None
        if _NONE_ALONE.match(line):
            answers.append(NO_CORRECTION)
        if not runs:
            in_list, in_bullets = False, in_bullets and not line.strip()
            continue
        if opens and len(runs) == 1 and (in_bullets if bullet else in_list):
            answers[-1] += f", {runs[0][0]}"
        else:
            answers += [run[0] for run in runs]
        rest = line[runs[-1].end() :]
        in_bullets = opens and bullet and bool(_REMARK.match(rest))
        bare = not bullet and (opens or line[: runs[-1].start()].rstrip().endswith(":"))
        in_list = bool(_GOES_ON.match(rest) or (bare and _NO_WORDS.match(rest)))
    return answers
