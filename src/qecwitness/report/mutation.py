"""The result of `qecwitness mutate`, for a terminal."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qecwitness.mutation import Mutant, Mutation
from qecwitness.pipelines.mutation_operators import OPERATORS
from qecwitness.report.console import print_table, say
from qecwitness.report.terminal import print_run, progress_bar


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[Mutant], None]]:
    done: list[Mutant] = []
    with progress_bar(label) as bar:

        def advance(mutant: Mutant) -> None:
            done.append(mutant)
            bar.progress(len(done) / len(OPERATORS), sum(each.replays for each in done))

        yield advance


def print_mutation(mutation: Mutation) -> None:
    if mutation.original.findings:
        print_run(mutation.original)
        say("It fails as it is, so no mutant was made. Correct it first.", "bold red")
        return
    if mutation.original.missing:
        print_run(mutation.original)
    rows = [
        [m.bug_class, m.operator, m.site, m.fate, m.stage or "", m.kind or "", f"{m.replays or ''}"]
        for m in mutation.mutants
    ]
    print_table(["class", "operator", "site", "fate", "stage", "kind", "replays"], rows)
    fates = Counter(mutant.fate for mutant in mutation.mutants)
    placed = sum(mutant.stage == mutant.planted for mutant in mutation.mutants)
    say(
        f"{mutation.original.target}: {fates['killed']} of {len(rows)} killed, {placed} at the "
        f"stage that was changed; {fates['survived']} survived, {fates['equivalent']} equivalent"
        + f", {fates['not applicable']} not applicable"
        * bool(fates["not applicable"]),
        "bold red" if mutation.exit_status else "bold green",
    )
