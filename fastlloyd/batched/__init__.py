"""``kmeans_batched``: many small problems in one call."""
