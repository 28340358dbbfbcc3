"""What a run showed, in sentences that the terminal and the HTML report share."""

import itertools

from qecwitness.report.phrases import count, filled_columns, tallied, title
from qecwitness.search.results import Results, Run
from qecwitness.search.review import NOT_COMPARED, TOO_SLOW, UNDECIDED

_GAPS = (UNDECIDED, TOO_SLOW, NOT_COMPARED)
"""The counts of what a run could not judge, which a pass always mentions."""


def headline(run: Run) -> str:
    """What follows the status, such as "2 findings in d5.stim with pymatching"."""
    if run.unsupported or run.error:
        return title(run)
    return f"{_found([run])} in {title(run)}"


def overall(results: Results) -> str:
    """What follows the status, such as "2 findings in 5 runs (2 failed, 3 passed)"."""
    runs = results.runs
    return f"{_found(runs)} in {tallied('run', [str(run.status) for run in runs])}"


def _found(runs: list[Run]) -> str:
    new, known = sum(len(run.findings) for run in runs), sum(len(run.known) for run in runs)
    if known:
        return f"{count(new, 'new finding') if new else 'no new finding'} and {known:,} known"
    return count(new, "finding") if new else "no finding"


def sentences(run: Run) -> list[str]:
    """Why it is no pass, what was asked, what was shown, and what that took."""
    if not run.replays and (reason := run.unsupported or run.error or run.missing):
        return [reason]
    shown = [run.missing, _promise(run), _checked(run), _excused(run)]
    effort = (
        f"The search tried {count(run.replays, 'input')} in {run.seconds:.1f} s, "
        f"with seed {run.seed}."
    )
    return [*filter(None, shown), *_asides(run), effort]


def remarks(run: Run) -> list[str]:
    """What a run's row in a table cannot say."""
    return [*filter(None, [run.error, run.unsupported, run.missing]), *_asides(run)]


def _promise(run: Run) -> str:
    text = f"It has to handle every fault up to weight {run.promise}"
    if run.promised_erasures > run.promise:
        text += f", and e erasures with s other faults where e + 2s <= {run.promised_erasures}"
    if run.distance:
        return f"{text}. The distance is {'' if run.distance_exact else 'at most '}{run.distance}."
    return f"{text}." + " No fault flips an observable unseen." * run.distance_exact


def _is_complete(run: Run) -> bool:
    return run.exhaustive_weight >= max(run.promise, run.promised_erasures)


def _checked(run: Run) -> str:
    every = f"Every fault up to weight {run.exhaustive_weight} was checked"
    if _is_complete(run):
        return f"{every}."
    if run.exhaustive_weight < 1:
        return "" if run.missing else "The search ended before it had checked every single fault."
    # A finding may end the search before any heavier fault is drawn.
    rest = "but not every heavier one" if run.findings else "and heavier ones were only sampled"
    return f"{every}, {rest}."


def _excused(run: Run) -> str:
    """Speaks only of wrong answers that are lighter than every witness."""
    lowest = run.lowest_failing_weight
    if lowest is None or any(len(each.fault) <= lowest for each in (*run.findings, *run.known)):
        return ""
    if lowest > run.promise:
        return f"Wrong answers were first seen at weight {lowest}, where they are allowed."
    return (
        f"Wrong answers were seen from weight {lowest}, but were not shown to be avoidable there, "
        "so they are no finding."
    )


def _asides(run: Run) -> list[str]:
    # Once there is a finding, like answers are skipped on purpose.
    gaps = [] if run.findings else [gap for gap in _GAPS if run.counts.get(gap)]
    return [
        *(f"Not judged: {run.counts[gap]:,} ({gap})." for gap in gaps),
        *(f"Known {finding.kind}: {finding.message}" for finding in run.known),
        *(f"Fixed: {path} now passes, and can be deleted." for path in run.fixed),
        *run.notes,
    ]


def checked_weights(run: Run) -> str:
    """Such as "all to weight 1 of 2", where faults up to weight 2 had to be handled."""
    if run.unsupported or run.error:
        return ""
    if run.exhaustive_weight < min(1, run.promise):
        return "not all of weight 1"
    short = run.exhaustive_weight < run.promise
    return f"all to weight {run.exhaustive_weight}" + f" of {run.promise}" * short


def passes(runs: list[Run]) -> str:
    """One sentence for many runs that passed."""
    sampled = sum(not _is_complete(run) for run in runs)
    if not sampled:
        return f"{count(len(runs), 'run')} passed on every fault that had to be handled."
    return f"{count(len(runs), 'run')} passed; in {sampled:,}, heavier faults were only sampled."


def shared_folder(runs: list[Run]) -> str:
    """What all targets' paths start with, as it was typed and with its slash."""
    levels = zip(*(run.target.split("/")[:-1] for run in runs), strict=False)
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, levels)
    return "".join(f"{names[0]}/" for names in shared)


def table(runs: list[Run]) -> tuple[list[str], list[list[str]]]:
    folder = shared_folder(runs)
    rows = [
        {
            "result": str(run.status),
            f"target in {folder}" if folder else "target": run.target.removeprefix(folder),
            "decoder": run.subject * (run.subject != run.target),
            "faults checked": checked_weights(run),
            "findings": ", ".join(finding.kind for finding in run.findings),
        }
        for run in runs
    ]
    return filled_columns(rows)
