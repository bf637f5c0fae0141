"""Jobs that outlive the kernel. See docs/kept-jobs-format.md."""
