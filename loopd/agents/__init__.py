"""Ways in for a coding agent: an MCP server and a Stop hook."""
