"""`shadow-mcp`, which stands between an agent and its stdio MCP server to record or replay the tool calls."""
