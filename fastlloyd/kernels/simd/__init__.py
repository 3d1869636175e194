"""Vectors, pointers and the register tile, for whichever CPU is compiled for."""
