"""Compiling kernels, caching them, and running them on threads."""
