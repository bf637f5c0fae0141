"""What a running cell shows, and the buttons in it."""
