"""What an HTML report shows of a finding beyond its words: a drawing, its model and a link."""

from dataclasses import dataclass, field

import stim

from qecwitness.decoders.witness import DecoderCase, atoms_of
from qecwitness.model.circuits import compacted
from qecwitness.model.locations import explain
from qecwitness.model.target import parse_stim
from qecwitness.report import drawing, phrases
from qecwitness.report.problems import decoder_case, models_of, witness_of
from qecwitness.search.results import Finding
from qecwitness.search.witness import Witness

_LONGEST_LINK = 2_000_000  # what Chromium will open
_MOST_LINKED_MEASUREMENTS = 20_000  # the link of a larger circuit would be too long anyway
_MOST_MODEL_LINES = 400  # nobody reads a longer model on a page


@dataclass
class Card:
    finding: Finding
    picture: drawing.Drawing | None = None
    models: list[tuple[str, str]] = field(default_factory=list)
    crumble: str | None = None


def card_of(finding: Finding) -> Card:
    witness = witness_of(finding)
    case = decoder_case(finding, witness)
    card = Card(finding, models=models_of(case, _MOST_MODEL_LINES))
    if finding.fault and case:
        _draw_for_decoder(card, case)
    elif finding.fault and witness and witness.subject == "pipeline":
        card.picture = _pipeline_picture(witness)
    return card


def _draw_for_decoder(card: Card, case: DecoderCase) -> None:
    finding, check = card.finding, "row " if case.is_matrix else "D"
    name, atoms = finding.witness or "The finding", atoms_of(finding)
    dem = parse_stim(case.models[case.tested_model], ".dem", name)
    circuit = parse_stim(case.circuit, ".stim", name) if case.circuit else None
    touches = {
        f"column {fields['column']}" if "column" in fields else str(atom): atom.detectors
        for fields, atom in zip(finding.fault, atoms, strict=True)
    }
    card.picture = drawing.on_lattice(dem, circuit, finding) or drawing.as_graph(
        {atom: [f"{check}{d}" for d in detectors] for atom, detectors in touches.items()},
        [f"{check}{d}" for d in finding.syndrome],
    )
    if circuit is not None and circuit.num_measurements <= _MOST_LINKED_MEASUREMENTS:
        circuit = compacted(circuit)[0].flattened()  # Stim drops marks inside a REPEAT block
        link = circuit.to_crumble_url(mark={1: list(filter(None, explain(circuit, atoms)))})
        card.crumble = link if len(link) <= _LONGEST_LINK else None


def _pipeline_picture(witness: Witness) -> drawing.Drawing:
    checks = [stim.PauliString(check) for check in witness.case.get("checks", ())]
    touches = {}
    for atom in witness.fault:
        error = stim.PauliString(f"{atom['pauli']}{atom['qubit']}" if "qubit" in atom else "")
        flipped = [f"check {i}" for i, check in enumerate(checks) if not check.commutes(error)]
        flipped += [f"check {atom['check']}"] if "check" in atom else []
        touches[phrases.atom_text(atom)] = flipped
    return drawing.as_graph(touches, [f"check {index}" for index in witness.syndrome])
