"""The `headlines` preset: a model of click rates, learnt from A/B tests of titles."""
