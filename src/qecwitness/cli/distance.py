"""`qecwitness distance`."""

from typing import Annotated

from typer import Argument, Exit, Option

from qecwitness.cli.options import Json, Postselect, Seed


def command(
    target: Annotated[str, Argument(metavar="TARGET", help="A .stim circuit or a .dem.")],
    expect: Annotated[
        int | None,
        Option(metavar="D", min=1, help="Exit 0 on a proof of D, 1 if fewer faults do, else 3."),
    ] = None,
    seconds: Annotated[
        float, Option(metavar="S", help="The time after which bounds are reported.")
    ] = 8.0,
    thorough: Annotated[
        bool, Option("--thorough", help="Seek missing detectors however large the circuit is.")
    ] = False,
    allow_noiseless_gates: Annotated[
        bool, Option("--allow-noiseless-gates", help="Two-qubit gates lack noise on purpose.")
    ] = False,
    postselect: Postselect = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Find the fewest faults that flip an observable unseen, and check the detectors."""
    from qecwitness.circuits.audit import distance
    from qecwitness.model.traces import EXIT_STATUSES
    from qecwitness.report.audit import print_audit
    from qecwitness.report.console import print_json

    audit = distance(
        target,
        expect=expect,
        seconds=seconds,
        seed=seed,
        thorough=thorough,
        allow_noiseless_gates=allow_noiseless_gates,
        postselect_detectors_with_non_zero_4th_coord=postselect,
    )
    if json:
        print_json(audit)
    else:
        print_audit(audit)
    raise Exit(EXIT_STATUSES[audit.status or "passed"])
