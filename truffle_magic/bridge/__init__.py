"""Other agents: `acp` runs one in a cell, and a gate lets any of them call our tools by MCP."""
