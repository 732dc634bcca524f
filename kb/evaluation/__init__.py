"""Measuring search and answers on labelled tasks, and refitting the ranking to them."""
