"""`qecwitness rate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from qecwitness.cli.options import Decoders, Html, Json, Out, with_options
from qecwitness.options import RUNNING_OPTIONS, Options, RateOptions

_SCALE = "Multiply all noise by S, and leave the decoder's model alone. May be repeated."
_WITNESS = "A witness from `test`, or a folder of them, to cover and to price. May be repeated."


@with_options(Options, *RUNNING_OPTIONS)
@with_options(RateOptions)
def command(
    targets: Annotated[
        list[str],
        Argument(metavar="TARGET...", help="A .stim circuit, a .dem, a gadget or a folder."),
    ],
    decoders: Decoders = None,
    scale: Annotated[list[float] | None, Option(metavar="S", help=_SCALE)] = None,
    witness: Annotated[list[Path] | None, Option(metavar="FILE", help=_WITNESS)] = None,
    out: Out = Path("out"),
    html: Html = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Estimate logical error rates, however rare, and compare decoders on the same faults.

    Exits 0 whatever the rate, 3 if it did not converge, and 1 if a decoder gave no answer.
    """
    from qecwitness.api import compare
    from qecwitness.files import check_writable
    from qecwitness.report.console import print_json
    from qecwitness.report.rates import print_rates
    from qecwitness.report.terminal import progress_bar

    check_writable(out)
    if html:
        from qecwitness.report.html import check_report_path, write_html

        check_report_path(html)
    with progress_bar("estimating", counted=False) as bar:
        options |= {"scales": scale or [1.0], "witnesses": witness or (), "out": out}
        results = compare(targets, decoders, progress=bar.describe, **options)
    if json:
        print_json(results)
    else:
        print_rates(results)
    if html:
        write_html(results, html)
    raise Exit(results.exit_status)
