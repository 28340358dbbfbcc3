"""One self-contained HTML page for any results. It has no scripts, and loads nothing."""

import math
import os
from pathlib import Path

import jinja2

from qecwitness.files import check_replaceable, write_atomically
from qecwitness.rates.results import Rate, Rates
from qecwitness.report import phrases, rates, summary
from qecwitness.report.cards import card_of
from qecwitness.report.plot import plot_rates
from qecwitness.report.problems import problems_of
from qecwitness.search.results import Results, Run

_WEIGHTS_SHOWN = 8  # heavier ones share a row
_MOST_OPEN = 3  # a page with more problems, runs or rates folds each one to a line

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("qecwitness.report", "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.globals |= {"phrases": phrases, "card_of": card_of, "most_open": _MOST_OPEN}


def write_html(results: Results | Run | Rates | Rate, path: str | os.PathLike[str]) -> None:
    """The page opens with the status and a row for each problem, which links to its details."""
    check_report_path(Path(path))
    if isinstance(results, Rates | Rate):
        estimates = Rates(rates=[results]) if isinstance(results, Rate) else results
        page = _TEMPLATES.get_template("rates.html.jinja").render(
            results=estimates, plot=plot_rates(estimates.rates), words=rates
        )
    else:
        results = Results(runs=[results]) if isinstance(results, Run) else results
        problems = problems_of(results.runs)
        numbers = {id(f): n for n, problem in enumerate(problems, 1) for f in problem.findings}
        page = _TEMPLATES.get_template("report.html.jinja").render(
            results=results,
            problems=problems,
            problem_number=lambda finding: numbers[id(finding)],
            summary=summary,
            weight_rows=_weight_rows,
        )
    write_atomically(Path(path), page.encode(errors="backslashreplace"))


def check_report_path(path: Path) -> None:
    """A report replaces only an earlier report."""
    check_replaceable(path, rb"(?s)<!doctype html>.*<title>qecwitness: ")


def _weight_rows(run: Run) -> list[tuple[str, int, int, float]]:
    """Weight, replays, wrong answers, and a bar length on a log scale from 1e-6 to 1."""
    weights = sorted(run.by_weight)
    groups = {str(weight): [weight] for weight in weights[:_WEIGHTS_SHOWN]}
    if rest := weights[_WEIGHTS_SHOWN:]:
        groups[f"{rest[0]} to {rest[-1]}" if rest[1:] else str(rest[0])] = rest
    rows = []
    for label, group in groups.items():
        replayed, wrong = (sum(run.by_weight[w][side] for w in group) for side in (0, 1))
        length = max(0.02, 1 + math.log10(wrong / replayed) / 6) if wrong else 0
        rows.append((label, replayed, wrong, length))
    return rows
