"""Threads from GitHub: through GraphQL with a token, and through REST without."""
