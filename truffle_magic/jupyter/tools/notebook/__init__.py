"""The `notebook` tool: cells in the open page, in a file, or offered to the user."""
