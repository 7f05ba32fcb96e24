"""The study: the paper's experiments on any corpus, and a test of whether trends help."""
