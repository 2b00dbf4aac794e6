"""The Typer applications that commands attach to."""

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from cardioform.cli.bundles import unbundled

_FLOW = (
    *("demo", "run", "segment", "reconstruct", "encode", "decode", "generate", "evaluate", "predict"),
    *("mesh", "simulate", "compare", "export", "report", "train", "pack"),
)


class _InOrderOfUse(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=_FLOW.index)


class _App(typer.Typer):
    def command(self, *names: Any, **settings: Any) -> Callable[[Any], Any]:
        register = super().command(*names, **settings)
        return lambda function: register(unbundled(function))


app = _App(
    cls=_InOrderOfUse,
    help="Cardiac cine MRI to 3D hearts, shape codes, infarction analysis and simulated ECGs. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
train = _App(help="Train a model into a folder. The same command resumes.", no_args_is_help=True)
app.add_typer(train, name="train")
