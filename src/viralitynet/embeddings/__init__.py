"""The sentence encoder and its embedding cache."""
