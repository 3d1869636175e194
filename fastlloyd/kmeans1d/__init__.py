"""``kmeans_1d``: the global optimum for values on a line."""
