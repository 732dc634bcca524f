"""The GitHub bot: it answers a new issue with the earlier ones that had the same problem."""
