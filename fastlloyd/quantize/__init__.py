"""Product and residual quantisers."""
