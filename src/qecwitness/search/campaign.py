"""Many targets by many decoders. Results are stored as they come, so a killed campaign resumes."""

import hashlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import stim

from qecwitness.decoders.process import DecoderSpec, SeveralDecoders
from qecwitness.errors import InconclusiveError, InputError
from qecwitness.files import from_json, to_json, write_atomically
from qecwitness.model.target import SUFFIXES, load_target, parse_stim, read_stim_text
from qecwitness.pipelines.process import PipelineSpec
from qecwitness.search.driver import Observer
from qecwitness.search.results import Options, Results, Run, to_finding
from qecwitness.search.units import Job
from qecwitness.search.witness import Witness, load_witness
from qecwitness.targets import DEFAULT_DECODER, is_pipeline, run_target
from qecwitness.workers.cluster import Pool, WorkerLost, open_pool
from qecwitness.workers.pool import Lanes

_FINISHED = "results.json"


_Done = list[tuple[Run, list[Witness]]]
"""A task's runs: one, or one for each decoder of a dictionary."""


@dataclass(frozen=True)
class StimText:
    """A circuit or model as it travels to a worker, which may lack the file."""

    text: str
    suffix: str


@dataclass(frozen=True)
class Task:
    """One target with one decoder. `source` is the error, if the target could not be read."""

    target: str
    source: StimText | PipelineSpec | InputError
    decoder: DecoderSpec | None = None
    reference: DecoderSpec | None = None

    def run(self, options: Options, open_lanes: Callable[[Job], Lanes] | None = None) -> _Done:
        with tempfile.TemporaryDirectory(prefix="qecwitness-") as folder:
            try:
                run = run_target(
                    self._load(options),
                    self.decoder,
                    replace(options, out=folder),
                    reference=self.reference,
                    open_lanes=open_lanes,
                )
            except SeveralDecoders as error:
                if not error.came_from(self.decoder):
                    return self.untested(error)
                each = (replace(self, decoder=decoder) for decoder in error.specs)
                return [done for task in each for done in task.run(options, open_lanes)]
            except (InputError, InconclusiveError) as error:
                return self.untested(error)
            return [(run, [load_witness(Path(f.witness)) for f in run.findings if f.witness])]

    def untested(self, why: InputError | InconclusiveError) -> _Done:
        return [(Run.untested(self.target, self.decoder.label if self.decoder else "", why), [])]

    def _load(self, options: Options) -> object:
        if isinstance(self.source, InputError):
            raise self.source
        if isinstance(self.source, PipelineSpec):
            return self.source
        parsed = parse_stim(self.source.text, self.source.suffix, self.target)
        postselect = options.postselect_detectors_with_non_zero_4th_coord
        return load_target(parsed, name=self.target, postselect=postselect)


def name_targets(targets: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    """Each target by what reports call it. A folder stands for the circuits and models below it."""
    if isinstance(targets, Mapping):
        return {str(name): target for name, target in targets.items()}
    named: dict[str, Any] = {}
    for number, target in enumerate(targets, start=1):
        if not isinstance(target, str | os.PathLike):
            named[f"target {number}"] = target
        elif not os.path.isdir(target):
            named[os.fspath(target)] = target
        else:
            files: dict[str, Any] = {
                str(path): path
                for path in sorted(Path(target).rglob("*"))
                if path.suffix.lower() in SUFFIXES and not path.is_dir()
                if not any(part.startswith(".") for part in path.relative_to(target).parts)
            }
            empty = InputError(f"{target} holds no .stim or .dem file. Name a folder that does.")
            named |= files or {os.fspath(target): empty}
    return named


def run_campaign(
    targets: Sequence[Any] | Mapping[str, Any],
    decoders: Sequence[DecoderSpec],
    options: Options,
    *,
    reference: DecoderSpec | None = None,
    cluster: str | None = None,
    observer: Observer | None = None,
) -> Results:
    """Gives each target and decoder the whole budget of `options`."""
    named = name_targets(targets)
    if not named:
        raise InputError("Nothing to test. Give at least one target.")
    if len(named) == 1 and len(decoders) <= 1:
        [(name, target)] = named.items()
        if isinstance(target, InputError):
            raise target
        try:
            with open_pool(options.workers, cluster) as pool:
                run = run_target(
                    target,
                    decoders[0] if decoders else None,
                    options,
                    reference=reference,
                    observer=observer,
                    open_lanes=pool.open_lanes,
                )
            run.target = name
            return Results(runs=[run])
        except SeveralDecoders as error:
            if not decoders or not error.came_from(decoders[0]):
                raise
            decoders = error.specs

    tasks = list(_tasks(named, decoders or [DecoderSpec.of(DEFAULT_DECODER)], reference))
    journal = _Journal(tasks, options)
    todo = {index: task for index, task in enumerate(tasks) if index not in journal.runs}
    with open_pool(options.workers, cluster) as pool:
        for index, done in _run_all(todo, options, pool):
            journal.add(index, done)
            if observer:
                for witness in (witness for _, witnesses in done for witness in witnesses):
                    observer.found(witness)
                replays = sum(run.replays for runs in journal.runs.values() for run in runs)
                observer.progress(len(journal.runs) / len(tasks), replays)
    return journal.finish()


def _tasks(
    named: dict[str, Any], decoders: Sequence[DecoderSpec], reference: DecoderSpec | None
) -> Iterator[Task]:
    for name, target in named.items():
        try:
            source = _source(target)
        except InputError as error:
            source = error
        if isinstance(source, PipelineSpec):
            yield Task(name, source)
        else:
            yield from (Task(name, source, decoder, reference) for decoder in decoders)


def _source(target: Any) -> StimText | PipelineSpec | InputError:
    if isinstance(target, InputError):
        return target
    if is_pipeline(target):
        return PipelineSpec.of(target)
    if isinstance(target, str | os.PathLike):
        return StimText(read_stim_text(Path(target)), Path(target).suffix)
    return StimText(str(target), ".stim" if isinstance(target, stim.Circuit) else ".dem")


def _run_all(tasks: dict[int, Task], options: Options, pool: Pool) -> Iterator[tuple[int, _Done]]:
    """Whole tasks go to the workers; when there are too few for that, each task's units do."""
    if pool.open_lanes and len(tasks) < pool.width:
        yield from ((index, task.run(options, pool.open_lanes)) for index, task in tasks.items())
        return
    each = replace(options, workers=max(1, pool.width // max(1, len(tasks))))
    futures = {pool.executor.submit(task.run, each): index for index, task in tasks.items()}
    for future in as_completed(futures):
        index = futures[future]
        try:
            yield index, future.result()
        except WorkerLost as error:
            yield index, tasks[index].untested(error)


class _Journal:
    """A folder with one file per finished run.

    Only an unfinished campaign with the same inputs is resumed. A finished one is never reused,
    since a decoder's library may have changed unseen.
    """

    def __init__(self, tasks: list[Task], options: Options) -> None:
        self.runs: dict[int, list[Run]] = {}
        self._out = None if options.out is None else Path(options.out)
        if self._out is None:
            return
        key = _fingerprint(tasks, options)
        folders = (self._out / f"campaign-{key}-{number}" for number in itertools.count(1))
        self._folder = next(folder for folder in folders if not (folder / _FINISHED).exists())
        for index in range(len(tasks)):
            if (path := self._path(index)).exists():
                try:
                    runs = from_json(path.read_bytes(), Results).runs
                except msgspec.DecodeError:
                    continue
                witnesses = (finding.witness or "" for run in runs for finding in run.findings)
                if runs and not any(r.error for r in runs) and all(map(os.path.exists, witnesses)):
                    self.runs[index] = runs

    def add(self, index: int, done: _Done) -> None:
        for run, witnesses in done:
            pairs = zip(witnesses, run.findings, strict=True)
            run.findings = [to_finding(w, found.others, self._out) for w, found in pairs]
        self.runs[index] = [run for run, _ in done]
        if self._out is not None:
            write_atomically(self._path(index), to_json(Results(runs=self.runs[index])))

    def finish(self) -> Results:
        results = Results(runs=[run for index in sorted(self.runs) for run in self.runs[index]])
        if self._out is not None:
            write_atomically(self._folder / _FINISHED, to_json(results))
        return results

    def _path(self, index: int) -> Path:
        return self._folder / f"run-{index:05}.json"


def _fingerprint(tasks: list[Task], options: Options) -> str:
    digest = hashlib.sha256(repr(replace(options, workers=None, out=None)).encode())
    for task in tasks:
        digest.update(repr(task).encode())
        for code in (task.source, task.decoder, task.reference):
            name = getattr(code, "name", None) or ""
            if os.path.isfile(source := name.rpartition(":")[0]):
                digest.update(Path(source).read_bytes())
    return digest.hexdigest()[:10]
