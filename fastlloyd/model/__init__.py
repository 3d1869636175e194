"""What a fit leaves: its centres, what they say of other rows, and their file."""
