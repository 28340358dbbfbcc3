"""Prints what `distance` found."""

from qecwitness.circuits.audit import Audit
from qecwitness.circuits.gate_ranking import RankedGate
from qecwitness.circuits.lint import Lint
from qecwitness.report.console import STYLES, print_rows, say
from qecwitness.report.phrases import atom_text

_MOST_SHOWN = 10  # so that it fits on a screen
_LONGEST_INLINE = 20  # characters of an item that shares its line


def print_audit(audit: Audit) -> None:
    verdict = f"{audit.status}: " if audit.status else ""
    say(f"{verdict}{audit.target}: {_headline(audit)}", STYLES.get(audit.status, "bold"))
    rows = []
    if audit.fault:
        rows.append(("fault", "\n".join(map(_atom_line, audit.fault, audit.where))))
    if count := audit.lightest_logicals:
        found = f"{count:,}" if audit.counted_all else f"at least {count:,} (timed out)"
        rows.append(("lightest logical errors", found))
        if audit.gates:
            rows.append(("gates they pass", "\n".join(_gate_line(g, count) for g in audit.gates)))
    unseen = [_atom_line(atom, atom.get("where", "")) for atom in audit.undetectable]
    rows.append(("undetectable faults", _some(unseen, "\n")))
    rows.append(("silent detectors", _some([f"D{d}" for d in audit.silent_detectors], " ")))
    if audit.missing_detectors is not None:
        parities = [f"measurements {_some([*map(str, p)], ' ')}" for p in audit.missing_detectors]
        rows.append(("missing detectors", _some(parities, "\n")))
    rows += [(each.severity, _lint_lines(each)) for each in audit.lint]
    print_rows([*rows, *(("note", note) for note in audit.notes)])


def _headline(audit: Audit) -> str:
    if audit.distance is None:
        if audit.exact:
            return "no fault flips an observable unseen (proved)"
        return f"distance at least {audit.lower_bound} (proved); no logical error found in time"
    if audit.exact:
        return f"distance {audit.distance} (exact)"
    return f"distance between {audit.lower_bound} (proved) and {audit.distance} (shown below)"


def _atom_line(atom: dict[str, list[int]], place: str) -> str:
    return ": ".join(filter(None, [atom_text(atom), place]))


def _gate_line(gate: RankedGate, total: int) -> str:
    name = " ".join([gate.gate, *map(str, gate.qubits)])
    return f"{name}, first at tick {gate.tick}: {gate.logicals:,} ({gate.logicals / total:.0%})"


def _lint_lines(lint: Lint) -> str:
    between = "\n" if max(map(len, lint.items)) > _LONGEST_INLINE else ", "
    return f"{lint.kind}: {lint.message}\n{_some(lint.items, between, lint.count)}"


def _some(items: list[str], between: str, count: int | None = None) -> str:
    count = count or len(items)
    more = [f"and {count - _MOST_SHOWN:,} more"] * (count > _MOST_SHOWN)
    return between.join(items[:_MOST_SHOWN] + more) or "none"
