"""The fronts that stay running: HTTP, the web page and MCP. Only `link` works without the extras."""
