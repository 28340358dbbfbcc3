"""An evaluation for people and for files: terminal text, JSON and plots."""

import io
import json
from pathlib import Path

import msgspec

from qecwitness.errors import InputError
from qecwitness.files import check_replaceable, write_atomically
from qecwitness.gym.evaluation import Comparison, EpisodeMeans, PolicyEvaluation
from qecwitness.report.console import plain

_OURS, _OTHERS = "#2a6fbb", "#8a8f98"
_JSON_FILE, _RATES_FILE, _CHANNELS_FILE = "evaluation.json", "error_rate.png", "channels.png"
_SOFTWARE = "qecwitness eval"
_OUR_JSON = rb'\{\n  "episodes": \d+,\n  "logical_errors": \d+,\n  "logical_error_rate": '
_OUR_PLOT = rb"(?s)\x89PNG.*tEXtSoftware\0" + _SOFTWARE.encode()


def as_json(result: PolicyEvaluation) -> str:
    """In ASCII, so that no name in it can hold a control character."""
    return json.dumps(msgspec.json.decode(msgspec.json.encode(result)), indent=2)


def as_text(result: PolicyEvaluation) -> str:
    subsets = _subsets(result)
    rows = [
        ("", list(subsets)),
        ("episodes", [f"{t.episodes:,}" for t in subsets.values()]),
        ("logical error rate", [_percent(t.logical_error_rate) for t in subsets.values()]),
        ("  95% interval", [_between(t.interval) for t in subsets.values()]),
        ("mean reward", [f"{t.mean_reward:.4f}" for t in subsets.values()]),
        *((f"  {c}", [f"{t.channels[c]:.4f}" for t in subsets.values()]) for c in result.channels),
    ]
    shots = "recorded shots" if result.recorded else "natural distribution"
    lines = [f"{result.policy} at {result.level}, {shots}, {result.seconds:.1f} s"]
    lines += [f"{label:24}" + "".join(f"{cell:>24}" for cell in cells) for label, cells in rows]
    lines.append(f"Decoding took {_microseconds(result.seconds_per_shot)} a shot.")
    for name, other in result.versus.items():
        pace = f", {_microseconds(other.seconds_per_shot)} each" if other.seconds_per_shot else ""
        lines.append(
            f"Against {name} ({_percent(other.logical_error_rate)} on the same shots{pace}): "
            f"won {other.won:,}, lost {other.lost:,}, p = {other.p_value:.2g}"
        )
    lines += [f"{name} declines this level. {why}" for name, why in result.declined.items()]
    if result.unread is not None:
        wanted = (
            "a frame, as in 0:X"
            if "hamming_overlap" in result.channels
            else "observables, as in L0"
        )
        lines.append(
            f"Answers such as {result.unread!r} could not be read. Give {wanted}, or none."
        )
    if result.trained_on:
        lines.append("The policy was trained on these shots, so its rate is too good. Use others.")
    if best := result.optimum:
        lines.append(
            f"Exact rate {_between(best.policy_error_rate)} ({best.syndromes:,} syndromes summed): "
            f"{best.ratio[0]:.3f} to {best.ratio[1]:.3f} times the optimum's "
            f"{_percent(best.logical_error_rate)}"
        )
    return "\n".join(lines)


def check_folder(folder: Path) -> None:
    """Refuses a folder in which `save` would fail, or replace a file that it did not write."""
    try:
        check_replaceable(folder / _JSON_FILE, _OUR_JSON)
        check_replaceable(folder / _RATES_FILE, _OUR_PLOT)
        check_replaceable(folder / _CHANNELS_FILE, _OUR_PLOT)
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another.") from None


def save(result: PolicyEvaluation, folder: Path) -> None:
    """Writes evaluation.json, error_rate.png and channels.png."""
    from matplotlib.figure import Figure  # slow to import, and most evaluations draw nothing

    check_folder(folder)
    shots = "recorded shots" if result.recorded else "natural episodes"
    title = f"{result.policy} at {result.level}, {result.episodes:,} {shots}"

    rates = Figure((8, 3), layout="constrained").subplots()
    decoders: list[EpisodeMeans | Comparison] = [result, *result.versus.values()]
    for row, each in enumerate(decoders):
        rate, (low, high) = 100 * each.logical_error_rate, each.interval
        errors = [[rate - 100 * low], [100 * high - rate]]
        rates.errorbar(rate, row, xerr=errors, fmt="o", capsize=4, color=_OTHERS if row else _OURS)
    if result.optimum:
        best = 100 * result.optimum.logical_error_rate
        rates.axvline(best, color="black", linestyle="--", label="exact optimum")
        rates.figure.legend(loc="outside lower right")
    rates.set_yticks(range(len(result.versus) + 1), ["this policy", *map(_label, result.versus)])
    rates.set(xlabel="logical error rate per episode (%), with 95% interval", ylabel="decoder")
    rates.set(xlim=(0, None), ylim=(len(result.versus) + 0.5, -0.5))

    channels = Figure((8, 4), layout="constrained").subplots()
    for index, (label, subset) in enumerate(_subsets(result).items()):
        means = [subset.mean_reward, *subset.channels.values()]
        places = [row + 0.4 * index - 0.2 for row in range(len(means))]
        bars = channels.barh(places, means, 0.38, label=label, color=(_OURS, _OTHERS)[index])
        channels.bar_label(bars, fmt="%.4f", padding=3)
    channels.set_yticks(range(len(result.channels) + 1), ["weighted reward", *result.channels])
    channels.set(xlabel="mean per episode (0 to 1)", ylabel="reward channel", xlim=(0, 1.12))
    channels.invert_yaxis()
    channels.legend(loc="lower right")

    for name, axes in [(_RATES_FILE, rates), (_CHANNELS_FILE, channels)]:
        axes.set_title(_label(title), wrap=True)
        assert isinstance(axes.figure, Figure)
        axes.figure.savefig(
            image := io.BytesIO(), format="png", dpi=150, metadata={"Software": _SOFTWARE}
        )
        write_atomically(folder / name, image.getvalue())
    write_atomically(folder / _JSON_FILE, f"{as_json(result)}\n".encode())


def _subsets(result: PolicyEvaluation) -> dict[str, EpisodeMeans]:
    return {"all": result} | ({"non-trivial": result.nontrivial} if result.nontrivial else {})


def _label(text: str) -> str:
    """Wrapping reads dollar signs as mathematics even with parse_math off."""
    return plain(text).plain.replace("$", r"\$")


def _microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.{1 if seconds < 1e-4 else 0}f} microseconds"


def _percent(rate: float) -> str:
    return f"{100 * rate:.4g}%"


def _between(bounds: tuple[float, float]) -> str:
    return " to ".join(map(_percent, bounds))
