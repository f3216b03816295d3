"""Control flow that selects the next backend call, and is therefore shared by both backends."""
