"""IPython's own ways to run a command, under our stop: in every cell, or in the `python` tool."""
