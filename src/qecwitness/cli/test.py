"""`qecwitness test`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from qecwitness.cli.options import Decoders, Html, Json, Out, with_options
from qecwitness.errors import InputError
from qecwitness.model.failures import WRONG_ANSWERS
from qecwitness.options import Options

if TYPE_CHECKING:
    from qecwitness.search.results import Results

_VERBOSE = "Also print coverage, the search's own counts, and every run that passed."


@with_options(Options)
def command(
    targets: Annotated[
        list[str] | None,
        Argument(
            metavar="[TARGET]...",
            help="A .stim circuit, a .dem, a check matrix, a .qasm file, a folder, or a pipeline "
            "or gadget as file.py:name. With none, the decoder runs the conformance suite.",
        ),
    ] = None,
    decoders: Decoders = None,
    out: Out = Path("out"),
    html: Html = None,
    json: Json = False,
    verbose: Annotated[bool, Option("--verbose", help=_VERBOSE)] = False,
    **options: Any,
) -> None:
    """Find the smallest fault that a decoder, pipeline or gadget gets wrong.

    Exits 0 on a pass, 1 on a finding, 2 if the input is wrong, and 3 if too little was shown.
    """
    from qecwitness import api
    from qecwitness.files import check_writable
    from qecwitness.report.console import print_json, say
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
        print_results(results, verbose=verbose)
        if targets and (words := _rate_command(results, decoders or [], options)):
            say(f"\nTo see what this costs: {shlex.join(words)}")
    if html:
        from qecwitness.report.html import write_html

        write_html(results, html)
    raise Exit(results.exit_status)


def _rate_command(results: "Results", decoders: list[str], options: dict[str, Any]) -> list[str]:
    """For the target with the likeliest wrong answer. A crash leaves no rate to estimate."""
    priced = [
        (finding.probability, run.target, finding.witness)
        for run in results.runs
        for finding in run.findings
        if finding.probability and finding.witness and finding.kind in WRONG_ANSWERS
    ]
    if not priced:
        return []
    target = max(priced)[1]
    pairs = [("--decoder", decoder) for decoder in decoders]
    pairs += [("--witness", witness) for _, name, witness in priced if name == target]
    shared = ("python", "logicals", "prior", "returns")
    pairs += [(f"--{name}", str(options[name])) for name in shared if options[name]]
    postselect = "postselect_detectors_with_non_zero_4th_coord"
    flags = [f"--{postselect.replace('_', '-')}"] * options[postselect]
    return ["qecwitness", "rate", target, *(word for pair in pairs for word in pair), *flags]
