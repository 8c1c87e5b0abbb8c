"""A local page on which to read pictures, correct the result and take it away."""
