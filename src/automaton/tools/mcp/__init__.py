"""Tools of MCP servers. Only `connection`, `stdio` and `http` import the SDK, which is slow."""
