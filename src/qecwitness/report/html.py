"""One self-contained HTML page for any results. It has no scripts, and loads nothing."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import jinja2
import stim

from qecwitness.decoders.witness import atoms_of, read_case
from qecwitness.files import check_replaceable, write_atomically
from qecwitness.model.circuits import compacted
from qecwitness.model.locations import explain
from qecwitness.model.target import parse_stim
from qecwitness.rates.results import Rate, Rates
from qecwitness.report import drawing, phrases, rates
from qecwitness.report.plot import plot_rates
from qecwitness.search.results import Finding, Results, Run
from qecwitness.search.witness import Witness, load_witness

_LONGEST_LINK = 2_000_000  # what Chromium will open
_MOST_LINKED_MEASUREMENTS = 20_000  # the link of a larger circuit would be too long anyway
_WEIGHTS_SHOWN = 12  # heavier ones share a row

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("qecwitness.report", "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)


@dataclass
class _Card:
    run: Run
    finding: Finding
    picture: drawing.Drawing | None = None
    crumble: str | None = None


def write_html(results: Results | Run | Rates | Rate, path: str | os.PathLike[str]) -> None:
    """A finding gets a drawing and a Crumble link if its witness was written to a file."""
    check_report_path(Path(path))
    if isinstance(results, Rates | Rate):
        estimates = Rates(rates=[results]) if isinstance(results, Rate) else results
        page = _TEMPLATES.get_template("rates.html.jinja").render(
            results=estimates, plot=plot_rates(estimates.rates), words=rates, phrases=phrases
        )
    else:
        results = Results(runs=[results]) if isinstance(results, Run) else results
        page = _TEMPLATES.get_template("report.html.jinja").render(
            results=results,
            runs=results.runs,
            cards=[_card(run, finding) for run in results.runs for finding in run.findings],
            phrases=phrases,
            weight_rows=_weight_rows,
            width=drawing.WIDTH,
        )
    write_atomically(Path(path), page.encode(errors="backslashreplace"))


def check_report_path(path: Path) -> None:
    """A report replaces only an earlier report."""
    check_replaceable(path, rb"(?s)<!doctype html>.*<title>qecwitness: ")


def _card(run: Run, finding: Finding) -> _Card:
    card = _Card(run, finding)
    if not finding.witness or not finding.fault:
        return card
    path = Path(finding.witness)
    witness = load_witness(path)
    if witness.subject == "pipeline":
        card.picture = _pipeline_picture(witness)
    if witness.subject != "decoder":
        return card
    case, atoms = read_case(witness, path), atoms_of(witness)
    dem = parse_stim(case.models[case.tested_model], ".dem", str(path))
    circuit = parse_stim(case.circuit, ".stim", str(path)) if case.circuit else None
    card.picture = drawing.on_lattice(dem, circuit, witness) or drawing.as_graph(
        {str(atom): [f"D{d}" for d in atom.detectors] for atom in atoms},
        [f"D{d}" for d in witness.syndrome],
    )
    if circuit is not None and circuit.num_measurements <= _MOST_LINKED_MEASUREMENTS:
        circuit = compacted(circuit)[0].flattened()  # Stim drops marks inside a REPEAT block
        link = circuit.to_crumble_url(mark={1: list(filter(None, explain(circuit, atoms)))})
        card.crumble = link if len(link) <= _LONGEST_LINK else None
    return card


def _pipeline_picture(witness: Witness) -> drawing.Drawing:
    checks = [stim.PauliString(check) for check in witness.case.get("checks", ())]
    touches = {}
    for atom in witness.fault:
        error = stim.PauliString(f"{atom['pauli']}{atom['qubit']}" if "qubit" in atom else "")
        flipped = [f"check {i}" for i, check in enumerate(checks) if not check.commutes(error)]
        flipped += [f"check {atom['check']}"] if "check" in atom else []
        touches[phrases.atom_text(atom)] = flipped
    return drawing.as_graph(touches, [f"check {index}" for index in witness.syndrome])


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
