"""Everything under a home's index/ folder: how it is built, stored and opened."""
