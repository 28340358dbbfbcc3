"""`qecwitness distance`."""

from typing import Annotated, Any

from typer import Argument, Exit

from qecwitness.cli.options import Json, with_options
from qecwitness.options import DistanceOptions


@with_options(DistanceOptions)
def command(
    target: Annotated[str, Argument(metavar="TARGET", help="A .stim circuit or a .dem.")],
    json: Json = False,
    **options: Any,
) -> None:
    """Find the fewest faults that flip an observable unseen, and check noise and detectors."""
    from qecwitness.circuits.audit import distance
    from qecwitness.model.failures import EXIT_STATUSES
    from qecwitness.report.audit import print_audit
    from qecwitness.report.console import print_json

    audit = distance(target, **options)
    if json:
        print_json(audit)
    else:
        print_audit(audit)
    raise Exit(EXIT_STATUSES[audit.status or "passed"])
