"""``%truffle share``: an agent in a terminal uses this kernel."""
