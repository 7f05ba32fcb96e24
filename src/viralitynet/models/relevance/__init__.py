"""Whether a title is well formed, and how typical it is of a community."""
