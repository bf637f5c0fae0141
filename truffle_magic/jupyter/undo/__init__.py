"""Feeds the `undo` package with what the agent and the user run in this kernel."""
