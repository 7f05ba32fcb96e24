"""Model inputs and feature groups. Training and prediction share every function here."""
