"""The HTTP server and its web page: a thin shell over the Python API."""
