"""Daily views to spikes, and spikes to each day's window of terms."""
