"""From a press to the end of all that a cell started. Start at `scope`."""
