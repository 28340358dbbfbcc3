"""Draws a run's metrics.jsonl."""

import io
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from qecwitness.files import write_atomically
from qecwitness.gym.rewards import WEIGHTS
from qecwitness.report.console import plain
from qecwitness.train.logs import METRICS_FILE, Record, read_records

PLOT_FILE = "training.png"
_COLUMNS = 3  # the twelve panels of GRPO fill four rows


class _Panel(NamedTuple):
    title: str
    unit: str
    metric: str
    spread: str | None = None


_PANELS = [
    _Panel("Reward", "mean, band of one s.d.", "reward", "reward_std"),
    *(
        _Panel(name, "mean, band of one s.d.", f"rewards/{name}/mean", f"rewards/{name}/std")
        for name in WEIGHTS
    ),
    _Panel("Loss", "per token", "loss"),
    _Panel("Loss on recorded shots", "per shot", "held_out_loss"),
    _Panel("Spread within a group", "s.d. of the reward", "group_reward_std"),
    _Panel("KL from the starting policy", "nats per token", "kl"),
    _Panel("Answer length", "tokens", "completions/mean_length"),
    _Panel("Commonest answer", "share of answers", "commonest_answer_share"),
]
_SERIES = {
    "train": ("training", "C0"),
    "eval": ("held out, greedy", "C1"),
    "recorded": ("held out", "C2"),
}


def draw(out: Path) -> None:
    records = read_records(out / METRICS_FILE)
    panels = [panel for panel in _PANELS if any(panel.metric in record for record in records)]
    rows = len(panels) // _COLUMNS + 1
    figure = Figure(figsize=(4.2 * _COLUMNS, 2.8 * rows))
    grid = figure.add_gridspec(
        rows, _COLUMNS, left=0.06, right=0.98, bottom=0.06, top=0.96, wspace=0.3, hspace=0.5
    )
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(grid[index], title=panel.title, xlabel="step", ylabel=panel.unit)
        for kind, (label, color) in _SERIES.items():
            shown = [r for r in records if r["kind"] == kind and r.get(panel.metric) is not None]
            if not shown:
                continue
            steps = _column(shown, "step")
            axes.plot(steps, _column(shown, panel.metric), ".-", label=label, color=color, ms=3)
            if panel.spread:
                low, high = (
                    [r[panel.metric] + sign * (r[panel.spread] or 0) for r in shown]
                    for sign in (-1, 1)
                )
                axes.fill_between(steps, low, high, color=color, alpha=0.15, linewidth=0)
        if panel.metric == "loss":
            axes.set_yscale("symlog", linthresh=1e-3)
        if axes.lines:
            axes.legend(fontsize="small")
    if trained := [record for record in records if record["kind"] == "train"]:
        axes = figure.add_subplot(
            grid[len(panels)], title="Level mix", xlabel="step", ylabel="share of episodes"
        )
        order = list(dict.fromkeys(name for record in trained for name in record["level_mix"]))
        shares = [[record["level_mix"].get(name, 0) for record in trained] for name in order]
        labels = [plain(name).plain.replace("$", r"\$") for name in order]
        axes.stackplot(_column(trained, "step"), shares, labels=labels)
        axes.legend(fontsize="small")
    figure.savefig(image := io.BytesIO(), format="png", dpi=90)
    write_atomically(out / PLOT_FILE, image.getvalue())


def _column(records: list[Record], name: str) -> list[float]:
    return [record[name] for record in records]
