"""The `python` tool: the model's code, run in the user's namespace."""
