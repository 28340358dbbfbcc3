"""`qecwitness test`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from qecwitness.cli.options import Json, with_options
from qecwitness.errors import InputError
from qecwitness.options import Options


@with_options(Options)
def command(
    targets: Annotated[
        list[str] | None,
        Argument(
            metavar="[TARGET]...",
            help="A .stim circuit, a .dem, a folder of them, or a pipeline as file.py:name. "
            "With none, the decoder runs the built-in conformance suite.",
        ),
    ] = None,
    decoders: Annotated[
        list[str] | None,
        Option(
            "--decoder",
            metavar="D",
            help="A sinter name, file.py:name, module:name or a trained policy. May be repeated. "
            "[default: pymatching]",
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for witnesses.")] = Path("out"),
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Find the smallest fault that a decoder or pipeline gets wrong.

    Exits 0 on a pass, 1 on a finding, 2 if the input is wrong, and 3 if too little was shown.
    """
    from qecwitness import api
    from qecwitness.files import check_writable
    from qecwitness.report.console import print_json
    from qecwitness.report.terminal import print_results, progress_bar

    if not targets and not decoders:
        raise InputError("Nothing to test. Give a TARGET, or --decoder for the conformance suite.")
    check_writable(out)
    if html:
        from qecwitness.report.html import check_report_path

        check_report_path(html)
    with progress_bar("searching") as bar:
        if targets:
            results = api.campaign(targets, decoders, observer=bar, out=out, **options)
        else:
            results = api.conformance(decoders, observer=bar, out=out, **options)
    if json:
        print_json(results)
    else:
        print_results(results)
    if html:
        from qecwitness.report.html import write_html

        write_html(results, html)
    raise Exit(results.exit_status)
