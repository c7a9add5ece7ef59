"""Matrix completion and low-rank recovery."""
