"""Downloads of posts and trends, and the record of a model's sources."""
