"""One `Platform` for each site, and their registry."""
