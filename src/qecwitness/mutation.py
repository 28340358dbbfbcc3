"""Plants bugs in a pipeline's or gadget's source, and searches each mutant with no hint."""

import os
import random
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from qecwitness.errors import InputError
from qecwitness.gadgets.mutation import GADGET_OPERATORS
from qecwitness.gadgets.subject import GadgetSubject
from qecwitness.model.failures import EXIT_STATUSES, Kind, Stage, Status
from qecwitness.options import MUTANT_SECONDS, Options
from qecwitness.pipelines.mutation_operators import OPERATORS, Edit, Operator, Source, SourceFile
from qecwitness.pipelines.process import control_program
from qecwitness.pipelines.subject import PipelineSubject
from qecwitness.search.driver import Search
from qecwitness.search.results import Results, Run
from qecwitness.targets import open_control
from qecwitness.workers.program import Program

Fate = Literal["killed", "survived", "equivalent", "not applicable"]


class Mutant(Struct, kw_only=True):
    """One planted bug.

    Attributes:
        fate: "equivalent" only if every promised fault was replayed, and none failed.
        site: where the bug was planted, or why it could not be.
        planted, stage: the stage that was changed, and the one that the finding names.
        replays: up to the first failing one, traced runs included; otherwise all of them.
    """

    operator: str
    bug_class: str
    planted: Stage
    site: str
    fate: Fate
    stage: Stage | None = None
    kind: Kind | None = None
    fault: list[dict[str, object]] = []
    replays: int = 0
    seconds: float = 0


class Mutation(Struct, kw_only=True):
    """There are no mutants if the original has a finding, which would kill them all."""

    format: int = 1
    original: Run
    mutants: list[Mutant]

    @property
    def status(self) -> Status:
        if any(mutant.fate == "survived" for mutant in self.mutants):
            return "failed"
        return Results(runs=[self.original]).status

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.status]


def mutate(
    pipeline: str | os.PathLike[str],
    *,
    seconds: float = MUTANT_SECONDS,
    progress: Callable[[float, int], None] = lambda fraction, replays: None,
    **given: Any,
) -> Mutation:
    """Tests `file.py:name`, and then one mutant for each operator. The file is left as it is.

    Args:
        progress: told after each mutant the share that is finished, and their replays.
        seconds, given: `Options` for each search. The seed also draws the sites.
    """
    if not isinstance(pipeline, str | os.PathLike):
        raise InputError("mutate rewrites source, so name the pipeline as 'file.py:name'.")
    options = Options(seconds=seconds, first=True, **given)
    with open_control(control_program(pipeline, options.python), options) as subject:
        source = source_of(subject)
        if not source.stages:
            raise InputError(f"{pipeline} has no stage of its own to mutate. Give it at least one.")
        mutation = Mutation(original=Search(subject).run(), mutants=[])
    operators = GADGET_OPERATORS if isinstance(subject, GadgetSubject) else OPERATORS
    for operator in () if mutation.original.findings else operators:
        mutation.mutants.append(_try(operator, source, options))
        replays = sum(mutant.replays for mutant in mutation.mutants)
        progress(len(mutation.mutants) / len(operators), replays)
    return mutation


def _try(operator: Operator, source: SourceFile, options: Options) -> Mutant:
    edit = draw(operator, source, random.Random(f"{options.seed} {operator.name}"))
    if edit is None:
        why = "no such site" if operator.function in source.stages else "left out"
        return _mutant(operator, f"{operator.function}: {why}", "not applicable")
    with tempfile.TemporaryDirectory(prefix="qecwitness-") as folder:
        try:
            subject = open_control(write_mutant(source, edit, folder), options)
        except InputError:  # The file checks itself as it loads, so no search is needed.
            return _mutant(operator, f"{edit.site} (the file then fails to load)", "not applicable")
        with subject:
            return judge(operator, edit, Search(subject))


def source_of(subject: PipelineSubject | GadgetSubject) -> SourceFile:
    file, _, name = (subject.program.name or "").rpartition(":")
    if isinstance(subject, GadgetSubject):
        return SourceFile(file, name, {"run": subject.outline.place})
    return Source(file, name, subject.definition, subject.promise)


def draw(operator: Operator, source: SourceFile, rng: random.Random) -> Edit | None:
    return operator.apply(source, rng) if operator.function in source.stages else None


def write_mutant(source: SourceFile, edit: Edit, folder: str | os.PathLike[str]) -> Program:
    """The mutant lies in a folder of links to the original's, so it finds the same neighbours."""
    home, place = Path(source.file).parent, Path(folder)
    packages: list[str] = []
    while (home / "__init__.py").exists() and home.name:
        packages.insert(0, home.name)
        home = home.parent
    for kept in [*packages, Path(source.file).name]:
        place.mkdir(exist_ok=True)
        for entry in home.iterdir():
            if entry.name not in (kept, "__pycache__"):
                (place / entry.name).symlink_to(entry)
        home, place = home / kept, place / kept
    place.write_bytes(edit.source)
    return replace(control_program(f"{place}:{source.name}"), label="the mutant")


def judge(operator: Operator, edit: Edit, search: Search) -> Mutant:
    run = search.run()
    if not run.findings:
        exhaustive = run.exhaustive_weight >= run.promise
        mutant = _mutant(operator, edit.site, "equivalent" if exhaustive else "survived")
    else:
        mutant, finding = _mutant(operator, edit.site, "killed"), run.findings[0]
        mutant.stage, mutant.kind, mutant.fault = finding.stage, finding.kind, finding.fault
    mutant.replays, mutant.seconds = (search.first_failing or [run.replays])[0], run.seconds
    return mutant


def _mutant(operator: Operator, site: str, fate: Fate) -> Mutant:
    return Mutant(
        operator=operator.name,
        bug_class=operator.bug_class,
        planted=operator.stage,
        site=site,
        fate=fate,
    )
