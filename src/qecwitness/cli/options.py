"""Options that more than one command takes."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args, get_origin

from typer import Option

from qecwitness.options import Help

Command = TypeVar("Command", bound=Callable[..., None])

Python = Annotated[
    str | None,
    Option(metavar="EXE", help="Run the decoder under this Python, which needs NumPy and Stim."),
]
Deadline = Annotated[
    float | None, Option(metavar="S", help="The time after which one input counts as a hang.")
]
Postselect = Annotated[
    bool,
    Option(
        "--postselect-detectors-with-non-zero-4th-coord",
        "--postselect_detectors_with_non_zero_4th_coord",
        help="Discard shots that light such a detector, as sinter does.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Seed = Annotated[int, Option(metavar="N", help="Seeds the search.")]


def with_options(declared: Any, *names: str) -> Callable[[Command], Command]:
    """Gives a command the fields of a dataclass that have `Help`, or those named, as `**options`."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters.values()
        parameters = [each for each in own if each.kind != each.VAR_KEYWORD]
        for field in dataclasses.fields(declared):
            if get_origin(field.type) is Annotated and field.name in (names or [field.name]):
                kind, about = get_args(field.type)
                assert isinstance(about, Help)
                # Naming a flag keeps Typer from adding its negation.
                flag = [f"--{field.name.replace('_', '-')}"] * (field.default is False)
                option = Option(*flag, help=about.text, metavar=about.metavar)
                empty = field.default is dataclasses.MISSING
                parameters.append(
                    inspect.Parameter(
                        field.name,
                        inspect.Parameter.KEYWORD_ONLY,
                        default=inspect.Parameter.empty if empty else field.default,
                        annotation=Annotated[kind, option],
                    )
                )
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate
