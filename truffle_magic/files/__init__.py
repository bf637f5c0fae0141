"""Paths, decoding, walking, searching, diffs and atomic writes."""
