"""A coding agent reaches loopd through an MCP server and a Stop hook."""
