"""Shots that a device recorded, in Stim's file formats."""

import os
import tempfile
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import stim

from qecwitness.errors import InputError
from qecwitness.files import read_file, read_text_file
from qecwitness.gym.bits import pack, unpack
from qecwitness.gym.keys import digest
from qecwitness.gym.levels import Level
from qecwitness.model.faults import Packed

FORMATS = (".01", ".b8", ".dets", ".hits", ".ptb64", ".r8")
_TEXT_FORMATS = (".01", ".dets", ".hits")

PathLike = str | os.PathLike[str]


class Recorded(NamedTuple):
    """Packed detection events, and the observable flips that really happened."""

    events: Packed
    flips: Packed

    @property
    def digest(self) -> str:
        return digest(self.events.tobytes() + self.flips.tobytes())


def read_recorded(
    level: Level, detectors: PathLike | None, observables: PathLike | None
) -> Recorded | None:
    """None if neither file is given."""
    if detectors is None and observables is None:
        return None
    if detectors is None or observables is None:
        raise InputError("Recorded shots need both --detectors and --observables. Give both.")
    events = _read(Path(detectors), level, "detectors", alone=Path(detectors) != Path(observables))
    try:
        level.matched_flips(events)
    except ValueError:
        raise InputError(
            f"{detectors} has a shot that no errors of {level.name} could give. "
            "Give the circuit or model of the experiment that recorded it."
        ) from None
    return Recorded(events, read_flips(level, observables, len(events), detectors))


def read_flips(level: Level, path: PathLike, shots: int, detectors: PathLike) -> Packed:
    """True or predicted observable flips, for the `shots` shots in the file `detectors`."""
    flips = _read(Path(path), level, "observables", alone=Path(path) != Path(detectors))
    if len(flips) != shots:
        raise InputError(
            f"{detectors} holds {shots:,} shots of {level.num_detectors} detectors, and {path} "
            f"holds {len(flips):,} of {level.num_observables} observables. Give files of the same "
            f"shots of {level.name}, with no observables appended to the detectors."
        )
    return flips


def _read(
    path: Path, level: Level, what: Literal["detectors", "observables"], *, alone: bool
) -> Packed:
    """`alone` says that the file was given only for `what`."""
    suffix, width = path.suffix.lower(), getattr(level, f"num_{what}")
    if suffix not in FORMATS:
        raise InputError(f"Cannot tell the format of {path}. Name it *{', *'.join(FORMATS)}.")
    content = read_file(path)
    if suffix in _TEXT_FORMATS:
        lines = map(str.strip, read_text_file(path).splitlines())
        # In hits, an empty line is a shot in which nothing fired.
        content = "".join(f"{line}\n" for line in lines if line or suffix == ".hits").encode()
    # Only dets says which bits are which, and so may hold both.
    kinds = ("detectors", "observables") if suffix == ".dets" else (what,)
    widths = {f"num_{kind}": getattr(level, f"num_{kind}") for kind in kinds}
    with tempfile.NamedTemporaryFile() as clean:  # Stim reads only from a path
        Path(clean.name).write_bytes(content)
        try:
            rows: Packed = stim.read_shot_data_file(
                path=clean.name, format=suffix[1:], bit_packed=True, **widths
            )
        except (ValueError, IndexError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise _wrong_width(path, level, what, cause) from None
    if not len(rows):
        raise InputError(f"{path} holds no shots. Give a file with some.")
    if suffix == ".b8" and width % 8:
        last_bytes = np.frombuffer(content, np.uint8).reshape(len(rows), -1)[:, -1]
        if (last_bytes >> width % 8).any():
            raise _wrong_width(path, level, what, "a shot has bits past the last")
    if suffix == ".dets":
        bits = np.split(unpack(rows, sum(widths.values())), [level.num_detectors], axis=1)
        if alone and bits[what == "detectors"].any() and not bits[what != "detectors"].any():
            raise _wrong_width(path, level, what, "it names none of them")
        rows = pack(bits[what != "detectors"])
    return rows


def _wrong_width(path: Path, level: Level, what: str, cause: str) -> InputError:
    return InputError(
        f"{path} does not hold shots of the {getattr(level, f'num_{what}')} {what} of "
        f"{level.name}: {cause}. Check its suffix and --level, and append no observables."
    )
