"""Puts cells, variables and errors into words for the model, within a budget of bytes."""
