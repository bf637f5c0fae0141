"""Other agents: `acp` runs one in a cell, and any of them can call our tools by MCP."""
