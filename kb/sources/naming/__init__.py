"""Ids for threads that no tracker's address names: two pages may share a file name, and two rows a number."""
