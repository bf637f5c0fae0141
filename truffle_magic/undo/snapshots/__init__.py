"""Snapshots of a project's files. See docs/architecture.md.

All but `client` also runs in processes that can import only the standard library and psutil.
"""
