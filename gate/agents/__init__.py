"""What agents use: their files as data, their hooks, a client, a memory tool, MCP and containment."""
