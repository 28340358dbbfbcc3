"""Many targets by many decoders. Results are stored as they come, so a killed campaign resumes."""

import hashlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from qecwitness.errors import InputError
from qecwitness.model.target import SUFFIXES, load_target, parse_stim, read_stim_text
from qecwitness.search.lanes import Lanes
from qecwitness.search.loop import Observer
from qecwitness.search.units import Job
from qecwitness.subject.decoder import DecoderSpec
from qecwitness.suites.executors import Pool, open_pool
from qecwitness.suites.run import Options, Results, Run, to_finding
from qecwitness.suites.targets import DEFAULT_DECODER, is_pipeline, run_target
from qecwitness.witness.format import Witness, load_witness, write_atomically

_FINISHED = "results.json"


@dataclass(frozen=True)
class Task:
    """One target with one decoder. It carries a circuit's text, for workers that lack the file."""

    target: str
    text: str | None
    decoder: DecoderSpec | None
    reference: DecoderSpec | None

    def run(
        self, options: Options, open_lanes: Callable[[Job], Lanes] | None = None
    ) -> tuple[Run, list[Witness]]:
        with tempfile.TemporaryDirectory(prefix="qecwitness-") as folder:
            try:
                target: object = self.target
                if self.text is not None:
                    source = parse_stim(self.text, Path(self.target).suffix, self.target)
                    target = load_target(source, name=self.target)
                run = run_target(
                    target,
                    self.decoder,
                    replace(options, out=folder),
                    reference=self.reference,
                    open_lanes=open_lanes,
                )
            except InputError as error:
                run = Run.untested(self.target, self.decoder.label if self.decoder else "", error)
            return run, [load_witness(Path(f.witness)) for f in run.findings if f.witness]


def expand_targets(targets: Sequence[str | os.PathLike[str]]) -> list[str]:
    """Replaces each folder by the circuits and models below it."""
    names = []
    for target in targets:
        if not os.path.isdir(target):
            names.append(os.fspath(target))
            continue
        files = [
            str(path)
            for path in sorted(Path(target).rglob("*"))
            if path.suffix.lower() in SUFFIXES and path.is_file()
            if not any(part.startswith(".") for part in path.relative_to(target).parts)
        ]
        if not files:
            raise InputError(f"{target} holds no .stim or .dem file. Name a folder that does.")
        names += files
    return list(dict.fromkeys(names))


def run_campaign(
    targets: Sequence[str | os.PathLike[str]],
    decoders: Sequence[DecoderSpec],
    options: Options,
    *,
    reference: DecoderSpec | None = None,
    cluster: str | None = None,
    observer: Observer | None = None,
) -> Results:
    """Gives each target and decoder the whole budget of `options`."""
    names = expand_targets(targets)
    if len(names) == 1 and len(decoders) <= 1:
        with open_pool(options.workers, cluster) as pool:
            run = run_target(
                names[0],
                decoders[0] if decoders else None,
                options,
                reference=reference,
                observer=observer,
                open_lanes=pool.open_lanes,
            )
        return Results(runs=[run])

    tasks = list(_tasks(names, decoders or [DecoderSpec.of(DEFAULT_DECODER)], reference))
    journal = _Journal(tasks, options)
    todo = {index: task for index, task in enumerate(tasks) if index not in journal.runs}
    with open_pool(options.workers, cluster) as pool:
        for index, (run, witnesses) in _run_all(todo, options, pool):
            journal.add(index, run, witnesses)
            if observer:
                for witness in witnesses:
                    observer.found(witness)
                replays = sum(run.replays for run in journal.runs.values())
                observer.progress(len(journal.runs) / len(tasks), replays)
    return journal.finish()


def _tasks(
    names: list[str], decoders: Sequence[DecoderSpec], reference: DecoderSpec | None
) -> Iterator[Task]:
    for name in names:
        if is_pipeline(name):
            yield Task(name, None, None, None)
        else:
            text = read_stim_text(Path(name))
            yield from (Task(name, text, decoder, reference) for decoder in decoders)


def _run_all(
    tasks: dict[int, Task], options: Options, pool: Pool
) -> Iterator[tuple[int, tuple[Run, list[Witness]]]]:
    """Whole tasks go to the workers; when there are too few for that, each task's units do."""
    if pool.open_lanes and len(tasks) < pool.width:
        yield from ((index, task.run(options, pool.open_lanes)) for index, task in tasks.items())
        return
    each = replace(options, workers=max(1, pool.width // max(1, len(tasks))))
    futures = {pool.executor.submit(task.run, each): index for index, task in tasks.items()}
    yield from ((futures[future], future.result()) for future in as_completed(futures))


class _Journal:
    """A folder with one file per finished run.

    Only an unfinished campaign with the same inputs is resumed. A finished one is never reused,
    since a decoder's library may have changed unseen.
    """

    def __init__(self, tasks: list[Task], options: Options) -> None:
        self.runs: dict[int, Run] = {}
        self._out = None if options.out is None else Path(options.out)
        if self._out is None:
            return
        key = _fingerprint(tasks, options)
        folders = (self._out / f"campaign-{key}-{number}" for number in itertools.count(1))
        self._folder = next(folder for folder in folders if not (folder / _FINISHED).exists())
        for index in range(len(tasks)):
            if (path := self._path(index)).exists():
                try:
                    run = msgspec.json.decode(path.read_bytes(), type=Results).runs[0]
                except (msgspec.DecodeError, IndexError):
                    continue
                if not run.error and all(os.path.exists(f.witness or "") for f in run.findings):
                    self.runs[index] = run

    def add(self, index: int, run: Run, witnesses: list[Witness]) -> None:
        self.runs[index] = run
        pairs = zip(witnesses, run.findings, strict=True)
        run.findings = [to_finding(witness, found.others, self._out) for witness, found in pairs]
        if self._out is not None:
            write_atomically(self._path(index), msgspec.json.encode(Results(runs=[run])))

    def finish(self) -> Results:
        results = Results(runs=[self.runs[index] for index in sorted(self.runs)])
        if self._out is not None:
            write_atomically(self._folder / _FINISHED, msgspec.json.encode(results))
        return results

    def _path(self, index: int) -> Path:
        return self._folder / f"run-{index:05}.json"


def _fingerprint(tasks: list[Task], options: Options) -> str:
    digest = hashlib.sha256(repr(replace(options, workers=None, out=None)).encode())
    for task in tasks:
        digest.update(repr(task).encode())
        for name in [task.target, *(s.name or "" for s in (task.decoder, task.reference) if s)]:
            if os.path.isfile(source := name.rpartition(":")[0]):
                digest.update(Path(source).read_bytes())
    return digest.hexdigest()[:10]
