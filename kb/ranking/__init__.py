"""From a query to hits: candidates, features, scorer, confidence."""
