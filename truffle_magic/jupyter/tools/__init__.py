"""The tools that work in the kernel itself."""
