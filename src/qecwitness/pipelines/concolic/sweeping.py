"""Toggles each atom in turn to see what it does to operands, then solves for their matches."""

import itertools
from collections import defaultdict
from collections.abc import Generator, Iterator
from typing import NamedTuple

from qecwitness.model.faults import Fault
from qecwitness.pipelines.concolic.board import Board, Probes
from qecwitness.pipelines.concolic.influence import BOTH, Influence, Wish
from qecwitness.pipelines.concolic.moves import Moves, toggled
from qecwitness.tracing.operands.cells import cells, in_turn, matches
from qecwitness.tracing.operands.log import Log, result_sites

_FIRST_CHUNK = 256  # A large code is solved on the way too, as any word may do for a marker.
_MOST_SEEN = 20_000  # Most are dismissed at a glance.
_MOST_WISHES = 600  # for one site: a pattern at each offset of a long syndrome
_MOST_SOLVED = 150  # of those. A decoder answers many faults with an equivalent correction.
_MOST_GRANTED = 40  # The code may look at only some of the places that it compares.
_FEW_TRIES, _MANY_TRIES = 6, 1200  # The second finds five atoms among 120 behind a 32-bit CRC.
_MOST_JOINED = 60
_FEWEST_ONES = 3  # Blind search finds a pattern with fewer.
_MOST_KEPT = 12
_RETRIES = 4


class Request(NamedTuple):
    """A site to sweep: from `base` if one is given, and keeping some wishes true."""

    site: int
    base: Fault | None = None
    kept: tuple[Wish, ...] = ()
    retry: int = 0


class Sweeps:
    """`requests` collects the further sweeps that these call for."""

    def __init__(self, board: Board, moves: Moves) -> None:
        self._board, self._moves = board, moves
        self.requests: list[Request] = []
        self._swept: set[int] = set()
        self._wishes_of: dict[Fault, tuple[Wish, ...]] = {}

    def survey(self) -> Probes:
        """The first sweep, over single faults. All are rated, as the starts of climbs."""
        yield from self._sweep(Request(-1, ()), (yield ()), rates=True)

    def probes(self, request: Request) -> Probes:
        if request.base is None and request.site in self._swept:
            return
        base = request.base
        if base is None:
            base = min(self._board.reaching[request.site], key=len)
            request = request._replace(kept=self._wishes_of.get(base, ()))
            for atom in () if request.kept else base:  # Each atom takes room from the solution.
                if (yield toggled(base, atom)).pairs.get(request.site):
                    base = toggled(base, atom)
        log = yield base
        if _has_pattern(log, request.site):
            yield from self._sweep(request._replace(base=base), log)

    def _sweep(self, request: Request, log: Log, *, rates: bool = False) -> Probes:
        base, moves = request.base or (), self._moves
        new = [s for s in log.pairs if s not in self._swept or s == request.site]
        sites = [site for site in new if _has_pattern(log, site)]
        self._swept.update(sites)
        kept = [wish for wish in request.kept if wish.holds(log)]
        model = Influence(base, log, list({*sites, *(wish.operand.site for wish in kept)}))
        atoms = list(moves.outwards(base)) if len(base) < moves.promise else list(base)
        tried: set[Fault] = {base}
        start = 0
        while start < len(atoms):
            stop = max(_FIRST_CHUNK, 4 * start)
            for atom in atoms[start:stop]:
                after = yield (fault := toggled(base, atom))
                model.learn(atom, log, after, model.sites)
                if rates:
                    self._board.rate(fault, after)
            if not start:
                yield from self._unblind(model)
            start, granted = stop, {}
            for site in sites:
                granted[site], failed = yield from self._solve(model, site, kept, tried)
                if site in result_sites:  # These are only guesses, and not worth building on.
                    del granted[site]
                elif start >= len(atoms):
                    self._follow_up(request._replace(site=site), granted[site], failed)
            yield from self._join(model, kept, granted, tried)

    def _unblind(self, model: Influence) -> Probes:
        """Without an atom of the base a site may not be reached, but another can stand in."""
        for atom in model.base if len(model.base) < min(3, self._moves.promise) else ():
            if sites := [site for site in model.sites if atom in model.blind[site]]:
                other = toggled(model.base, self._moves.near(atom))
                if atom in other:
                    model.learn(atom, (yield other), (yield toggled(other, atom)), sites)

    def _solve(
        self, model: Influence, site: int, kept: list[Wish], tried: set[Fault]
    ) -> Generator[Fault | None, Log, tuple[list[tuple[Wish, Fault]], Fault | None]]:
        """The wishes that came true, with their faults, and a fault with which one did not."""
        granted: list[tuple[Wish, Fault]] = []
        failed, solved, heavy = None, 0, []
        after = max((wish.operand.turn for wish in kept if wish.operand.site == site), default=-1)
        possible = filter(
            model.could_grant, itertools.islice(_wishes(model, site, after), _MOST_SEEN)
        )
        wishes = list(itertools.islice(possible, _MOST_WISHES))
        for tries in (_FEW_TRIES, _MANY_TRIES):
            for wish in wishes:
                fault = yield from self._lightest(model, [*kept, wish], tries)
                if fault is not None and len(fault) > self._moves.promise:
                    heavy.append((len(fault), wish))
                elif fault is not None and fault not in tried:
                    if (yield from self._check(fault, [*kept, wish], tried)):
                        granted.append((wish, fault))
                    else:
                        failed = fault
                        granted += yield from self._near_the_base(model, [*kept, wish], tried)
                    if (solved := solved + 1) >= _MOST_SOLVED or len(granted) >= _MOST_GRANTED:
                        break
            if solved:
                break
            wishes = [wish for _, wish in sorted(heavy, key=lambda entry: entry[0])[:2]]
        return granted, failed

    def _near_the_base(
        self, model: Influence, wishes: list[Wish], tried: set[Fault]
    ) -> Generator[Fault, Log, list[tuple[Wish, Fault]]]:
        """The lightest solution may have lost what led to the site, such as a high count."""
        promise, tries = self._moves.promise, _FEW_TRIES * (len(model.base) > 2)
        faults = model.faults(wishes, promise, self._moves.rng, near=True)
        for fault in itertools.islice(faults, tries):
            is_new = len(fault) <= promise and fault not in tried
            if is_new and (yield from self._check(fault, wishes, tried)):
                return [(wishes[-1], fault)]
        return []

    def _lightest(
        self, model: Influence, wishes: list[Wish], tries: int
    ) -> Generator[None, Log, Fault | None]:
        best, promise = None, self._moves.promise
        for fault in itertools.islice(model.faults(wishes, promise, self._moves.rng), tries):
            best = fault if best is None else min(best, fault, key=len)
            if len(best) <= promise:
                break
            yield None
        return best

    def _check(
        self, fault: Fault, wishes: list[Wish], tried: set[Fault]
    ) -> Generator[Fault, Log, bool]:
        tried.add(fault)
        log = yield fault
        if holds := all(wish.holds(log) for wish in wishes):
            self._wishes_of[fault] = tuple(wishes)
            self._board.rate(fault, log)
        return holds

    def _join(
        self,
        model: Influence,
        kept: list[Wish],
        granted: dict[int, list[tuple[Wish, Fault]]],
        tried: set[Fault],
    ) -> Probes:
        """Code may make several comparisons first, and only then ask whether all of them held."""
        lists = [[w for w, _ in some if _is_rare(w)][:3] for some in granted.values()]
        lists = [wishes for wishes in lists if wishes]
        pairs = itertools.combinations([wish for wishes in lists for wish in wishes], 2)
        joined = [*zip(*lists, strict=False), *itertools.islice(pairs, _MOST_JOINED)]
        for wishes in ([*kept, *group] for group in joined):
            fault = yield from self._lightest(model, wishes, _FEW_TRIES)
            if fault is not None and len(fault) <= self._moves.promise and fault not in tried:
                yield from self._check(fault, wishes, tried)

    def _follow_up(
        self, request: Request, granted: list[tuple[Wish, Fault]], failed: Fault | None
    ) -> None:
        if granted:  # A loop may look for the next part of a marker once it has seen this one.
            wish, fault = min(granted[:3], key=lambda entry: entry[0].operand.turn)
            if (request.kept or _is_rare(wish)) and len(request.kept) < _MOST_KEPT:
                kept = (*request.kept, wish)
                self.requests.append(Request(request.site, fault, kept, request.retry))
        elif request.retry < _RETRIES and not request.kept:  # It may be linear somewhere else.
            roomy = [f for f in self._board.reaching[request.site] if len(f) < self._moves.promise]
            roomy.sort(key=lambda fault: (len(fault), self._moves.rng.random()))
            bases = [failed] * (not request.retry) + roomy[:: -1 if request.retry % 3 == 1 else 1]
            if base := next((base for base in bases if base and base != request.base), None):
                self.requests.append(Request(request.site, base, (), request.retry + 1))


def _has_pattern(log: Log, site: int) -> bool:
    """Whether either operand is more than a bit or a small count."""
    for pair in log.pairs.get(site, ()):
        for side in pair:
            found, size = cells(side, "items")
            if size != 1 or max(found.values(), default=0) > 7:
                return True
    return False


def _is_rare(wish: Wish) -> bool:
    ones = sum(map(int.bit_count, wish.cells.values()))
    return wish.operand.side == BOTH or ones >= _FEWEST_ONES


def _wishes(model: Influence, site: int, after: int) -> Iterator[Wish]:
    """Each visit to the site gets its turn, starting `after` one of them."""
    by_turn = defaultdict(list)
    for operand in model.flips:
        if operand.site == site:
            by_turn[operand.turn].append(operand)
    sources: list[Iterator[Wish]] = []
    for turn in sorted(by_turn, key=lambda turn: (turn <= after, turn)):
        pair = model.log.pairs[site][turn]
        for operand in sorted(by_turn[turn]):
            value, other = pair[operand.side], pair[1 - operand.side]
            if operand.side == 0 and operand._replace(side=1) in model.flips:
                both = operand._replace(side=BOTH)
                places = [*model.places(both), *(both.read(model.log) or ())]
                sources.append(iter([Wish(both, dict.fromkeys(places, 0))]))
            ways = matches(value, other, operand.view, list(model.flips[operand]))
            sources.append(map(Wish, itertools.repeat(operand), filter(None, ways)))
    return in_turn(sources)
