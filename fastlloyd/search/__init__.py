"""Planning the search for nearest centres: which screen, and whether sketches pay."""
