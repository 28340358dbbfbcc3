"""Exports a decoder witness as a short script that needs only Stim, NumPy and the decoder."""

from collections.abc import Iterable
from pathlib import Path

import jinja2

from qecwitness.decoders.process import origin_of
from qecwitness.decoders.witness import DecoderCase, NamedDecoder, read_case
from qecwitness.errors import InputError
from qecwitness.search.witness import Witness

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("qecwitness.decoders", "."),
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)


def script_text(witness: Witness, path: Path) -> str:
    """It exits 0 once the decoder behaves. Users' text enters it only as string literals."""
    if witness.subject != "decoder":
        raise InputError(f"{path} is a {witness.subject}'s witness; only a decoder's has a script.")
    case = read_case(witness, path)
    if not case.decoder.name:
        raise InputError(f"{path} came from an object with no importable name, so has no script.")
    return _TEMPLATES.get_template("script.py.jinja").render(
        witness=witness,
        case=case,
        source=_source(case.decoder),
        batches=_syndromes(case, witness.syndrome),
        literal=_literal,
    )


def _syndromes(case: DecoderCase, probed: list[int]) -> list[list[list[int]]]:
    """Reads no model, which may be large: the probe's syndrome shows what certain errors add."""

    def lit(shot: list[int], already: Iterable[int]) -> list[int]:
        detectors = set(already)
        for atom in shot:
            detectors.symmetric_difference_update(case.atoms[atom].detectors)
        return sorted(detectors)

    certain = lit(case.batches[-1][case.probe], probed) if case.batches else []
    return [[lit(shot, certain) for shot in batch] for batch in case.batches]


def _source(decoder: NamedDecoder) -> dict[str, str]:
    name = decoder.name or ""
    place, _, attribute = name.rpartition(":")
    if origin_of(name) == "own":
        kind = "file" if place.lower().endswith(".py") else "module"
        return {"kind": kind, "place": place, "attribute": attribute}
    if name in ("pymatching", "pymatching-correlated"):
        return {"kind": "pymatching", "place": name}
    return {"kind": origin_of(name), "place": name}


def _literal(text: str) -> str:
    """A model keeps its lines where that is safe."""
    plain = text.isascii() and text.replace("\n", "").isprintable() and not {*'"\\'} & {*text}
    return f'"""\n{text}\n"""' if plain and "\n" in text else repr(text)
