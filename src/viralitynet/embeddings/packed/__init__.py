"""A BERT and MPNet forward pass on packed tokens, built on private torch operators."""
