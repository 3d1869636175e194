"""``choose_k``, and the measures by which it compares fits."""
