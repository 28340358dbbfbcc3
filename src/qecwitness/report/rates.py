"""Rates in words, for the terminal and for the HTML report."""

from qecwitness.rates.results import Rate, Rates, Ratio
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
TABLE_HEADERS = ["target", "decoder", "scale", "distance", "rate", "95% interval", "converged"]


def title(rate: Rate) -> str:
    if rate.subject == rate.target:
        return rate.target + f" at noise {rate.noise or 0:g}" * bool(rate.noise)
    return f"{rate.target} with {rate.subject}" + f" at {rate.scale:g} times the noise" * (
        rate.scale != 1
    )


def headline(rate: Rate) -> str:
    if rate.rate is None or rate.interval is None:
        return "no rate"
    return f"{rate.rate:.3g} per shot, 95% from {_range(rate.interval)}" + ", not converged" * (
        not rate.converged
    )


def rate_rows(rate: Rate) -> list[tuple[str, str]]:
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
    if rate.by_weight:
        common = sorted(sorted(rate.by_weight, key=lambda w: -rate.by_weight[w])[:_MOST_SHOWN])
        rows.append(("fault weights", ", ".join(f"{w}: {rate.by_weight[w]:.0%}" for w in common)))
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
        which = ", ".join(cost.witnesses) or "this"
        change = f"would lower the rate from {rate.rate:.3g} to {cost.if_fixed:.3g}"
        rows.append((cost.kind, f"Fixing {which} {change}."))
    for by, groups in rate.error_budget.items():
        largest = list(groups.items())[:_MOST_SHOWN]
        rows.append((f"budget by {by}", ", ".join(f"{name}: {part:.2f}" for name, part in largest)))
    return rows + [("note", note) for note in rate.notes]


def table_row(rate: Rate) -> list[str]:
    figures = ["", ""] if rate.interval is None else [f"{rate.rate:.3g}", _range(rate.interval)]
    converged = {"passed": "yes", "inconclusive": "no"}.get(rate.status, rate.status)
    return [
        rate.target,
        rate.subject,
        f"{rate.scale:g}",
        str(rate.distance or ""),
        *figures,
        converged,
    ]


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
    for rate in results.rates:
        for finding in rate.findings:
            print_failure(finding, title(rate))
        say(f"{title(rate)}: {headline(rate)}", "bold" if rate.converged else STYLES[rate.status])
        print_rows(rate_rows(rate))
    if results.rates[1:]:
        say("")
        print_table(TABLE_HEADERS, list(map(table_row, results.rates)))
    for sentence in conclusions(results):
        say(sentence)


def _range(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.3g} to {interval[1]:.3g}"
