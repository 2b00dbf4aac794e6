"""The Typer applications that commands attach to."""

import typer

app = typer.Typer(
    help="Cardiac cine MRI to 3D hearts, shape codes, infarction analysis and simulated ECGs. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
train = typer.Typer(help="Train a model into a folder. The same command resumes.", no_args_is_help=True)
app.add_typer(train, name="train")
