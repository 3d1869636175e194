"""The contract's arithmetic: rows, distances, exact sums, means and draws."""
