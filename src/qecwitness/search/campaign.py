"""Many runs. Results are stored as they come, so that a killed campaign resumes."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from qecwitness.errors import InconclusiveError
from qecwitness.files import from_json, to_json, write_atomically
from qecwitness.options import Options
from qecwitness.search.driver import Observer
from qecwitness.search.results import Results, Run, to_findings
from qecwitness.search.witness import Witness
from qecwitness.workers.pool import Pool, Resident, core_count

_FINISHED = "results.json"

Done = list[tuple[Run, list[tuple[Witness, int]]]]
"""A task's runs, each with its `Tally.witnesses`, which are saved where the campaign runs."""


class Task(Protocol):
    """One entry of a campaign. It is pickled."""

    def run(self, options: Options, resident: object = None) -> Done: ...

    def untested(self, why: InconclusiveError) -> Done: ...

    def fingerprint(self) -> bytes:
        """Changes with anything that its result depends on."""


def run_campaign(
    tasks: Sequence[Task],
    options: Options,
    script_of: Callable[[Witness], str | None],
    observer: Observer | None = None,
) -> Results:
    """Gives each task the whole budget of `options`."""
    journal = _Journal(tasks, options)
    todo = {index: task for index, task in enumerate(tasks) if index not in journal.runs}
    for index, done in _run_all(todo, replace(options, out=None)):
        for run, witnesses in done:
            run.findings = to_findings(witnesses, options.out, script_of, run.probability_of)
        journal.add(index, [run for run, _ in done])
        if observer:
            for witness, _ in itertools.chain(*(witnesses for _, witnesses in done)):
                observer.found(witness)
            replays = sum(run.replays for runs in journal.runs.values() for run in runs)
            observer.progress(len(journal.runs) / len(tasks), replays)
    return journal.finish()


def _run_all(tasks: dict[int, Task], options: Options) -> Iterator[tuple[int, Done]]:
    """Whole tasks go to the workers; when there are too few for a cluster, their units do."""
    cores = options.workers or core_count()
    width = options.workers if options.cluster else max(1, min(cores, len(tasks)))
    with Pool(partial(Resident), width, options.cluster) as pool:
        if options.cluster and len(tasks) < pool.width:
            yield from ((index, task.run(options)) for index, task in tasks.items())
            return
        each = replace(options, workers=1 if options.cluster else cores // pool.width, cluster=None)
        futures = {pool.submit(partial(task.run, each)): index for index, task in tasks.items()}
        for future in as_completed(futures):
            try:
                yield futures[future], future.result()
            except InconclusiveError as error:
                yield futures[future], tasks[futures[future]].untested(error)


class _Journal:
    """A folder with one file per finished task.

    Only an unfinished campaign with the same inputs is resumed. A finished one is never reused,
    since a decoder's library may have changed unseen.
    """

    def __init__(self, tasks: Sequence[Task], options: Options) -> None:
        self.runs: dict[int, list[Run]] = {}
        self._folder: Path | None = None
        if options.out is None:
            return
        digest = hashlib.sha256(
            repr(replace(options, workers=None, cluster=None, out=None)).encode()
        )
        digest.update(options.reference.source if options.reference else b"")
        for task in tasks:
            digest.update(task.fingerprint())
        key = digest.hexdigest()[:10]
        folders = (Path(options.out, f"campaign-{key}-{number}") for number in itertools.count(1))
        self._folder = next(folder for folder in folders if not (folder / _FINISHED).exists())
        for index in range(len(tasks)):
            try:
                runs = from_json((self._folder / f"run-{index:05}.json").read_bytes(), Results).runs
            except (FileNotFoundError, msgspec.DecodeError):
                continue
            witnesses = (finding.witness or "" for run in runs for finding in run.findings)
            if runs and not any(run.error for run in runs) and all(map(os.path.exists, witnesses)):
                self.runs[index] = runs

    def add(self, index: int, runs: list[Run]) -> None:
        self.runs[index] = runs
        self._store(f"run-{index:05}.json", runs)

    def finish(self) -> Results:
        return self._store(
            _FINISHED, [run for index in sorted(self.runs) for run in self.runs[index]]
        )

    def _store(self, name: str, runs: list[Run]) -> Results:
        results = Results(runs=runs)
        if self._folder:
            write_atomically(self._folder / name, to_json(results))
        return results
