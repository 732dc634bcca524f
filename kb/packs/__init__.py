"""Packs: a home's threads, corrections, vectors and encoder in one file that another home pulls."""
