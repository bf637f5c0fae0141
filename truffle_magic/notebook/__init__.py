"""A notebook and its cells, and the context that is made from it. Start at `cells.py`."""
