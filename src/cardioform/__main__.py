"""`python -m cardioform`."""

from cardioform.cli.main import main

main()
