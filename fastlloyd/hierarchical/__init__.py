"""Hierarchical k-means, for thousands of clusters."""
