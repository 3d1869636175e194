"""Moving rows between clusters until size limits hold: a min-cost flow in whole numbers."""
