"""The Typer applications that commands attach to."""

from typing import Any

import typer
from typer.core import TyperGroup

_FLOW = "demo run segment reconstruct encode decode generate evaluate predict mesh simulate compare export report train"


class _InOrderOfUse(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [*_FLOW.split(), *(name for name in self.commands if name not in _FLOW.split())]


app = typer.Typer(
    cls=_InOrderOfUse,
    help="Cardiac cine MRI to 3D hearts, shape codes, infarction analysis and simulated ECGs. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
train = typer.Typer(help="Train a model into a folder. The same command resumes.", no_args_is_help=True)
app.add_typer(train, name="train")
