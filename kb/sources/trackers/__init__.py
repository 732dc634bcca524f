"""Threads from the services that hold them."""
