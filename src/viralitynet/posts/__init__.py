"""Files to one typed table of posts; its audit, labels and splits."""
