"""The two presets' models, their calibration and their storage."""
