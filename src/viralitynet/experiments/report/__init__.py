"""Render the results of a study as figures, tables and an HTML page."""
