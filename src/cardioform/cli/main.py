"""The `cardioform` command."""

import importlib
import logging
import os
import pkgutil
import sys
from typing import Annotated

import typer

from cardioform import __version__
from cardioform.cli import commands
from cardioform.cli.app import app
from cardioform.cli.console import Tally, show_messages, tally
from cardioform.errors import CardioformError, full_disk
from cardioform.runner.execution import collect_seldom

for module in pkgutil.iter_modules(commands.__path__):
    importlib.import_module(f"{commands.__name__}.{module.name}")


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Options that come before the command."""


def _restart_in_utf8() -> None:
    """In the plain C locale, Python can name a file with an accent only if it starts in UTF-8 mode."""
    if sys.getfilesystemencoding() == "ascii":
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 if all is done, 1 if some subjects failed, and 2 for a wrong call or nothing usable."""
    if arguments is None:
        _restart_in_utf8()
    collect_seldom()
    tally.set(Tally())
    with show_messages():
        try:
            app(arguments, prog_name="cardioform")
        except SystemExit as ending:
            sys.exit(max(ending.code, tally.get().conclude()) if ending.code in (0, 1) else ending.code)
        except (CardioformError, OSError) as error:
            logging.getLogger("cardioform").error("%s", full_disk(error) or error)
            sys.exit(2)
