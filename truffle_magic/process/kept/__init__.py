"""Jobs that outlive the kernel. See docs/reference/kept-jobs-format.md."""
