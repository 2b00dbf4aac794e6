"""The Typer applications that commands attach to, and groups of options that reach a command as one object."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup


@dataclass(frozen=True, eq=False)
class Bundle:
    """Marks a parameter, as `Annotated[Result, Bundle(build)]`, that stands for all the parameters of `build`."""

    build: Callable[..., Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    """Typer annotations, in place of those that `build` has."""
    without: Collection[str] = ()

    def parameters(self) -> list[inspect.Parameter]:
        return [
            own.replace(
                annotation=self.options.get(name, own.annotation), default=None if own.default == () else own.default
            )
            for name, own in inspect.signature(self.build).parameters.items()
            if name not in self.without
        ]

    def take(self, given: dict[str, Any]) -> Any:
        """The object, from its own values among those `given`, which lose them."""
        values = {own.name: given.pop(own.name) for own in self.parameters()}
        return self.build(
            **{name: tuple(v) if isinstance(v, list) else v for name, v in values.items() if v is not None}
        )


def unbundled(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer should see it: with an option for each parameter of its bundles."""
    bundles: dict[str, Bundle] = {}
    parameters = []
    for name, own in inspect.signature(command).parameters.items():
        mark = getattr(own.annotation, "__metadata__", [None])[0]
        if isinstance(mark, Bundle):
            bundles[name] = mark
        parameters += mark.parameters() if isinstance(mark, Bundle) else [own]

    @wraps(command)
    def called(**given: Any) -> None:
        built = {name: bundle.take(given) for name, bundle in bundles.items()}
        command(**built, **given)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    called.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    called.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return called


_LAST = 100
_places: dict[str, int] = {}


def _without_types_on_flags(parameters: list[Any]) -> list[Any]:
    """Typer would show `<bool>` beside a flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_on_flags(super().get_params(ctx))


class _InOrderOfUse(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_on_flags(super().get_params(ctx))

    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=lambda name: _places.get(name, _LAST))


class _App(typer.Typer):
    def command(self, *names: Any, place: int = _LAST, **settings: Any) -> Callable[[Any], Any]:
        """`place` orders the commands in --help, from 0 to 100."""
        register = super().command(*names, cls=_Command, **settings)

        def decorate(function: Any) -> Any:
            _places[function.__name__] = place
            return register(unbundled(function))

        return decorate


app = _App(
    cls=_InOrderOfUse,
    help="Cardiac cine MRI to 3D hearts, shape codes, infarction analysis and simulated ECGs. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
train = _App(cls=_InOrderOfUse, help="Train a model into a folder. The same command resumes.", no_args_is_help=True)
app.add_typer(train, name="train")
