"""The parts of export: what code says that it does, and which of it to keep."""
