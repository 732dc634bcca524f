"""Where threads come from (GitHub, dump files, datasets, scraped pages), and the way out again."""
