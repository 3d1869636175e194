"""``kmeans``: a start, restarts, iterations and refinement."""
