"""`qecwitness test`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from qecwitness.cli.options import Deadline, Json, Postselect, Python, Seed
from qecwitness.errors import InputError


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
    python: Python = None,
    reference: Annotated[
        str | None, Option(metavar="D", help="Also report clear disagreements with this decoder.")
    ] = None,
    reference_python: Annotated[
        str | None, Option(metavar="EXE", help="Run the reference under this Python.")
    ] = None,
    max_weight: Annotated[
        int | None,
        Option(metavar="W", help="The weight up to which faults must be corrected."),
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Also report errors that the best matching shares.")
    ] = False,
    postselect: Postselect = False,
    seconds: Annotated[
        float | None,
        Option(
            metavar="S",
            help="The time for each run. [default: 10, and a minute more if a pass needs it]",
        ),
    ] = None,
    replays: Annotated[
        int | None, Option(metavar="N", help="Search N inputs, with no time limit by default.")
    ] = None,
    first: Annotated[bool, Option("--first", help="Stop at the first finding.")] = False,
    deadline: Deadline = None,
    memory_gb: Annotated[
        float | None,
        Option(metavar="GB", help="The subject's memory limit. [default: a quarter of RAM]"),
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="How many run at once. [default: one per core]")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    seed: Seed = 0,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for witnesses.")] = Path("out"),
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")] = None,
    queries: Annotated[
        Path | None, Option(metavar="DIR", help="Save a pipeline's solver queries as SMT-LIB.")
    ] = None,
    json: Json = False,
) -> None:
    """Find the smallest fault that a decoder or pipeline gets wrong.

    Exits 0 on a pass, 1 on a finding, 2 if the input is wrong, and 3 if too little was shown.
    """
    from qecwitness.api import decoder_specs, reference_spec
    from qecwitness.decoders.conformance import run_conformance
    from qecwitness.files import check_writable
    from qecwitness.report.console import print_json
    from qecwitness.report.terminal import print_results, progress_bar
    from qecwitness.search.campaign import run_campaign
    from qecwitness.search.results import Options

    if not targets and not decoders:
        raise InputError("Nothing to test. Give a TARGET, or --decoder for the conformance suite.")
    if cluster and not targets:
        raise InputError("The conformance suite runs on this machine. Leave out --cluster.")
    options = Options(
        seconds=seconds,
        replays=replays,
        max_weight=max_weight,
        workers=workers,
        seed=seed,
        strict=strict,
        postselect_detectors_with_non_zero_4th_coord=postselect,
        first=first,
        deadline=Options.deadline if deadline is None else deadline,
        memory_gb=memory_gb,
        out=out,
        queries=queries,
    )
    check_writable(out)
    if html:
        from qecwitness.report.html import check_report_path

        check_report_path(html)
    specs, second = (
        decoder_specs(decoders or [], python),
        reference_spec(reference, reference_python),
    )
    with progress_bar("searching") as bar:
        if targets:
            results = run_campaign(
                targets, specs, options, reference=second, cluster=cluster, observer=bar
            )
        else:
            results = run_conformance(specs, options, reference=second, observer=bar)
    if json:
        print_json(results)
    else:
        print_results(results)
    if html:
        from qecwitness.report.html import write_html

        write_html(results, html)
    raise Exit(results.exit_status)
