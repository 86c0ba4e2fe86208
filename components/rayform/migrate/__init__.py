"""Hand-written Ray cluster files: what is wrong with them, and the spec that replaces them. All offline."""
