"""The result of `qecwitness mutate`, for a terminal."""

from collections import Counter

from qecwitness.mutation import Mutation
from qecwitness.report.console import STYLES, print_table, say
from qecwitness.report.phrases import count
from qecwitness.report.terminal import print_results
from qecwitness.search.results import Results

_FATES = {
    "survived": "Not found, and not proved harmless (survived)",
    "equivalent": "Harmless on every fault that has to be handled (equivalent)",
    "not applicable": "Could not be planted (not applicable)",
}


def print_mutation(mutation: Mutation) -> None:
    original, mutants = mutation.original, mutation.mutants
    if original.findings:
        print_results(Results(runs=[original]))
        say("\nIt fails as it is, so no mutant was made. Correct it first.", "bold red")
        return
    fates = Counter(mutant.fate for mutant in mutants)
    planted = count(len(mutants) - fates["not applicable"], "planted bug")
    say(
        f"{mutation.status}: the search found {fates['killed']} of {planted} in {original.target}",
        STYLES[mutation.status],
    )
    placed = sum(mutant.stage == mutant.planted for mutant in mutants)
    say(f"  Found (killed): {fates['killed']}, with {placed} at the stage that was changed.")
    for fate, number in fates.items():
        if fate in _FATES:
            say(f"  {_FATES[fate]}: {number}.")
    if original.missing:
        say(f"  The unchanged code is inconclusive. {original.missing}")
    say("")
    rows = [
        [m.bug_class, m.operator, m.site, m.fate, m.stage or "", m.kind or "", f"{m.replays or ''}"]
        for m in mutants
    ]
    print_table(["class", "operator", "site", "fate", "stage", "kind", "replays"], rows)
