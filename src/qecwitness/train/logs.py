"""Where a run's measurements go: JSON Lines files, the terminal, and W&B on request."""

import os
from pathlib import Path
from typing import Any

import msgspec

from qecwitness.errors import MissingExtraError
from qecwitness.files import write_atomically
from qecwitness.policy.libraries import refusing
from qecwitness.train.folder import writing

METRICS_FILE = "metrics.jsonl"
SAMPLES_FILE = "samples.jsonl"

Record = dict[str, Any]


def read_records(path: Path) -> list[Record]:
    """Leaves out a last line that a kill cut short."""
    with refusing(f"Cannot read {path}", "Restore it, or delete it.", OSError, ValueError):
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [msgspec.json.decode(line, type=Record) for line in lines]


class RunLog:
    """Drops the records of the steps after `kept_steps`, which a resumed run does again."""

    def __init__(self, out: Path, kept_steps: int, wandb_run: Any = None) -> None:
        self._out, self._wandb = out, wandb_run
        for path in (out / METRICS_FILE, out / SAMPLES_FILE):
            kept = [r for r in read_records(path) if kept_steps and r["step"] <= kept_steps]
            write_atomically(path, _lines(kept))

    def metrics(self, record: Record) -> None:
        self._append(METRICS_FILE, [record])
        if self._wandb:
            named = {f"{record['kind']}/{name}": value for name, value in record.items()}
            self._wandb.log(named | {"step": record["step"]})

    def samples(self, records: list[Record]) -> None:
        self._append(SAMPLES_FILE, records)
        if self._wandb:
            from wandb import Table

            table = Table(columns=list(records[0]), data=[list(r.values()) for r in records])
            self._wandb.log({"samples": table, "step": records[0]["step"]})

    def _append(self, name: str, records: list[Record]) -> None:
        with writing(self._out), (self._out / name).open("ab") as file:
            file.write(_lines(records))


def open_wandb(project: str, out: Path, settings: dict[str, Any]) -> Any:
    """A W&B run, which is a context manager. Attempts in one folder share a group."""
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    try:
        import wandb
    except ModuleNotFoundError as error:
        raise MissingExtraError("wandb", error.name) from None
    with refusing("W&B did not start", "Run `wandb login`, or leave out --wandb.", wandb.Error):
        run = wandb.init(project=project, dir=out, group=out.resolve().name, config=settings)
    run.define_metric("*", step_metric="step")
    return run


def _lines(records: list[Record]) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)
