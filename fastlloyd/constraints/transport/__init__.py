"""The transport problem behind all limits: optimal, and the same however it is found."""
