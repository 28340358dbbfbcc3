"""Rates in words, for the terminal and for the HTML report."""

import math

from qecwitness.model.failures import Status
from qecwitness.rates.results import Cost, Rate, Rates, Ratio
from qecwitness.report import phrases
from qecwitness.report.console import STYLES, print_rows, print_table, say
from qecwitness.report.terminal import print_failure

_MOST_SHOWN = 5  # of the weights, or of an error budget's groups
_METHODS = {
    "sampling": "plain sampling",
    "exact": "the exact sum over all faults",
    "paths": "importance sampling along logical paths",
    "annealing": "population annealing",
    "faults": "sampling at stronger noise, reweighted",
}
_OUTCOMES = {"passed": "converged", "inconclusive": "not converged"}


def outcome(status: Status) -> str:
    """A rate does not pass, however low it is."""
    return _OUTCOMES.get(status, status)


def overall(results: Rates) -> str:
    """What follows the outcome, such as "4 rates (3 converged, 1 not converged)"."""
    return phrases.tallied("rate", [outcome(rate.status) for rate in results.rates])


def headline(rate: Rate) -> str:
    if rate.rate is None or rate.interval is None:
        return "no rate"
    figures = f"{rate.rate:.3g} per shot, 95% from {_range(rate.interval)}"
    return figures + ", not converged" * (not rate.converged)


def rate_rows(rate: Rate, *, with_shares: bool = True) -> list[tuple[str, str]]:
    """A page draws the `shares` as bars, and leaves them out here."""
    rows = [
        (label, text) for label, text in (("missing", rate.missing), ("reason", rate.error)) if text
    ]
    if rate.rate is None:
        return rows
    effort = f"{phrases.count(rate.replays, 'replay')}, {rate.seconds:.1f} s"
    rows.append(("method", f"{_METHODS[rate.method]}, {effort}"))
    if rate.kept < 1:
        rows.append(("kept", f"{rate.kept:.2%} of shots"))
    if rate.leading_coefficient:
        rows.append(("leading term", f"{rate.leading_coefficient:.3g} p^{rate.leading_order}"))
        threshold = rate.pseudo_threshold
        rows.append(("pseudo-threshold", f"{threshold:.2g}" if threshold else "none found"))
    if rate.unseen is not None:
        weight = rate.exhaustive_weight
        rows.append(
            (
                "unseen",
                f"Faults up to weight {weight} were summed exactly. Each heavier failing fault "
                f"that was missed would add at most {rate.unseen:.1g}.",
            )
        )
    for cost in rate.costs:
        rows.append((cost.kind, cost_text(rate, cost, ", ".join(cost.witnesses) or "this")))
    for label, parts in shares(rate).items() if with_shares else ():
        rows.append((label, ", ".join(f"{name}: {text}" for name, _, text in parts)))
    return rows + [("note", note) for note in rate.notes]


def cost_text(rate: Rate, cost: Cost, what: str) -> str:
    if math.isclose(cost.if_fixed, rate.rate or 0):
        return f"No sampled failure is of the kind of {what}, so it costs nothing measurable here."
    to = f"{cost.if_fixed:.3g}, give or take {cost.margin:.1g}"
    if cost.if_fixed < cost.margin:
        to = f"about {cost.if_fixed + cost.margin:.1g} or less"
    return f"Fixing {what} would lower the rate from {rate.rate:.3g} to {to}."


def shares(rate: Rate) -> dict[str, list[tuple[str, float, str]]]:
    """The largest parts of each split of the rate: a name, a size, and that size as text."""
    common = sorted(sorted(rate.by_weight, key=lambda w: -rate.by_weight[w])[:_MOST_SHOWN])
    splits = {
        "fault weights": [(str(w), rate.by_weight[w], f"{rate.by_weight[w]:.0%}") for w in common]
    }
    for by, groups in rate.error_budget.items():
        largest = list(groups.items())[:_MOST_SHOWN]
        splits[f"budget by {by}"] = [(name, part, f"{part:.2f}") for name, part in largest]
    return {label: parts for label, parts in splits.items() if parts}


def table(results: Rates) -> tuple[list[str], list[list[str]]]:
    """The headers and rows, without the columns that no rate fills."""
    rows = [
        {
            "target": rate.target,
            "decoder": rate.subject * (rate.subject != rate.target),
            "noise": f"{rate.noise:g}" if rate.noise else f"x{rate.scale:g}",
            "distance": str(rate.distance or ""),
            "rate": "" if rate.rate is None else f"{rate.rate:.3g}",
            "95% interval": _range(rate.interval) if rate.interval else "",
            "result": outcome(rate.status),
        }
        for rate in results.rates
    ]
    return phrases.filled_columns(rows)


def conclusions(results: Rates) -> list[str]:
    steps = [
        f"With {s.subject} at scale {s.scale:g}, each two steps of distance from {s.targets[0]} to "
        f"{s.targets[1]} divide the rate by {s.factor:.3g} (95% from {_range(s.interval)})."
        for s in results.suppression
    ]
    return [*map(comparison_text, results.comparisons), *steps]


def comparison_text(found: Ratio) -> str:
    text = (
        f"On {found.target} at scale {found.scale:g}, {found.subject} fails {found.ratio:.3g} "
        f"times as often as {found.baseline} (95% from {_range(found.interval)})."
    )
    atoms = ", ".join(map(phrases.atom_text, found.fault)) or "the empty fault"
    return f"{text} Only {found.wrong} is wrong on: {atoms}." if found.wrong else text


def print_rates(results: Rates) -> None:
    if several := bool(results.rates[1:]):
        say(f"{outcome(results.status)}: {overall(results)}", STYLES[results.status])
        say("")
    for rate in results.rates:
        say(f"{outcome(rate.status)}: {phrases.title(rate)}", STYLES[rate.status])
        print_rows([("rate", headline(rate))] * (rate.rate is not None) + rate_rows(rate))
        for finding in rate.findings:
            print_failure(finding, phrases.title(rate))
    if several:
        say("")
        print_table(*table(results))
    for sentence in conclusions(results):
        say(sentence)


def _range(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.3g} to {interval[1]:.3g}"
