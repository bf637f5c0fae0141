"""Finds keys and passwords, and masks them. It imports nothing else of ours."""
