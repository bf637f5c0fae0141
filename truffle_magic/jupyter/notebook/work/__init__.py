"""The parts of undo and export: what code says that it does, and what it did to values."""
