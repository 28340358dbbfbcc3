"""Options that more than one command takes."""

import dataclasses
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

from typer import Option

from qecwitness.options import Help

Command = TypeVar("Command", bound=Callable[..., None])

Decoders = Annotated[
    list[str] | None,
    Option(
        "--decoder",
        metavar="D",
        help="A sinter name, file.py:name, module:name or a trained policy. May be repeated. "
        "[default: pymatching]",
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for witnesses.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]


def with_options(declared: Any, *names: str) -> Callable[[Command], Command]:
    """Gives a command a dataclass's fields that have `Help`, or those named, as `**options`."""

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
                        annotation=Annotated[str | None if kind is Any else kind, option],
                    )
                )
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate
