"""Select posts for review, from a table or from a stream."""
