"""A long run at full rate, in which every result is checked. `tools/soak` starts it."""
