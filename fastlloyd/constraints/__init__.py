"""Size limits and trimming: fits in which a row need not count in its nearest cluster."""
