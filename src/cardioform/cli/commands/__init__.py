"""One module for each family of commands, as in `study/`."""
