"""Read and write tables, independently of what they describe."""
