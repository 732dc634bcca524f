"""Looking beyond the home: which projects an error comes from, and GitHub's own issue search."""
