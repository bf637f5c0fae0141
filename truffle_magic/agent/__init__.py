"""The loop, a turn, its calls and its history. Start at `loop`."""
