"""Every use of another library's private parts, each with its probe and its fallback."""
