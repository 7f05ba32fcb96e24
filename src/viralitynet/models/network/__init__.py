"""The ViralityNet network, its batches and its training loop."""
