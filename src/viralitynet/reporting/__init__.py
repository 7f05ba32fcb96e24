"""What reports share: intervals, tables, figures and the page."""
