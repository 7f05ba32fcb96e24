"""Compare and explain drafts."""
