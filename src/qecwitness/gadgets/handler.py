"""The worker's side of a gadget: it loads the user's code, and surveys or plays faults."""

from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from qecwitness.gadgets.definition import Gadget
from qecwitness.gadgets.findings import Lines, located, to_failure
from qecwitness.gadgets.playback import Played
from qecwitness.gadgets.sampling import NoisySampler
from qecwitness.gadgets.survey import Focus, Share, Surveyor
from qecwitness.model.failures import Problem
from qecwitness.pipelines.handler import load_definition, place_of
from qecwitness.tracing.sources import watch_lines

_TRIES = 3  # a choice between two is the same in all of so many runs of a few calls only by luck


class GadgetHandler:
    def load(self, progress: str, strict: bool, **where: Any) -> dict[str, Any]:
        gadget = load_definition(**where)
        if not isinstance(gadget, Gadget):
            return {"other": gadget.kind}
        self._progress, self._surveyor = Path(progress), Surveyor(gadget, strict)
        self._sampler = NoisySampler(self._surveyor)
        return {
            "checks": [gadget.code.check_text(check) for check in range(gadget.code.num_checks)],
            "num_qubits": gadget.code.num_qubits,
            "max_weight": gadget.max_weight,
            "prepares": gadget.state is not None,
            "place": place_of(gadget.run),
        }

    def survey(
        self,
        promise: int,
        share: tuple[int, int],
        focus: list[int],
        watched: bool,
        known: list[Any],
        **search: Any,
    ) -> dict[str, Any]:
        """With `watched`, the progress file always holds the fault that is being run."""
        surveyor, before, caveats = self._surveyor, self._surveyor.runs, []
        data, surveyor.promise = surveyor.rule.data, promise
        surveyor.known = {Problem(*problem) for problem in known}
        if watched:
            surveyor.watch(lambda fault: np.array(fault, np.int64).tofile(self._progress))
        sites = Focus(frozenset(focus), data, search["seed"]) if focus else Share(*share, data)
        found, complete = surveyor.survey(sites=sites, **search)
        if not (surveyor.plan.sealed or surveyor.memory.complete):
            caveats.append("hidden state")
        elif not (search["weight"] or found):
            runs = {tuple(e.step for e in surveyor.play([]).events) for _ in range(_TRIES)}
            caveats += ["random code"] * (len(runs) > 1)
        return {
            "found": [[problem, fault] for problem, fault in found.items()],
            "complete": complete and not caveats,
            "caveats": caveats + ["sampled coins"] * (not surveyor.plan.covers_coins),
            "runs": surveyor.runs - before,
        }

    def play(self, promise: int, fault: list[int], detailed: bool) -> Any:
        """The failure, if any. `detailed` compares the run with one that has no fault."""
        self._surveyor.promise = promise
        played, lines, usual = self._surveyor.play(fault), Lines(), Lines()
        if played.problem and detailed and played.struck and played.problem.kind != "hang":
            lines, usual = self._lines(fault, played.calls), self._lines([], played.calls)
        rule = self._surveyor.rule
        return played.problem and msgspec.to_builtins(to_failure(rule, played, lines, usual))

    def locate(self, promise: int, fault: list[int]) -> Any:
        self._surveyor.promise = promise
        return located(self._surveyor.play(fault, locate=True))

    def sample(self, promise: int, **arguments: Any) -> list[list[int]]:
        self._surveyor.promise = promise
        return self._sampler.sample(**arguments)

    def release(self) -> None:
        vars(self).clear()

    def _lines(self, fault: list[int], calls: int) -> Lines:
        with watch_lines() as lines:
            played: Played = self._surveyor.play(fault, calls)
        return lines or Counter(event.source[0] for event in played.events if event.source)
