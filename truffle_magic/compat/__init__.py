"""Other libraries' private parts, and what their older versions lack, each with its fallback."""
