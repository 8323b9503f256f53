"""Serving the MCP server over HTTP."""
