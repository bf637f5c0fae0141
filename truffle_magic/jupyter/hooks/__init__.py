"""What runs round cells that are not ours: the stop of `all_cells`, and the warm-up."""
