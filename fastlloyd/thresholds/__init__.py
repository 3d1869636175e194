"""The sizes at which a method changes: ``speed`` changes no result, and ``answer`` does."""
