"""`qecwitness distance`."""

from typing import Annotated

from typer import Argument, Exit, Option

from qecwitness.cli.options import Json, Seed


def command(
    target: Annotated[str, Argument(metavar="TARGET", help="A .stim circuit or a .dem.")],
    expect: Annotated[
        int | None, Option(metavar="D", min=1, help="Exit 1 if fewer than D faults are enough.")
    ] = None,
    seconds: Annotated[
        float, Option(metavar="S", help="The time after which bounds are reported.")
    ] = 8.0,
    thorough: Annotated[
        bool, Option("--thorough", help="Seek missing detectors however large the circuit is.")
    ] = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Find the fewest faults that flip an observable unseen, and check the detectors."""
    from qecwitness.report.audit import print_audit
    from qecwitness.report.console import print_json
    from qecwitness.suites.audit import distance

    audit = distance(target, seconds=seconds, seed=seed, thorough=thorough)
    if expect is not None:
        audit.notes += audit.against(expect)
    if json:
        print_json(audit)
    else:
        print_audit(audit)
    raise Exit(int(expect is not None and audit.is_below(expect)))
