"""Functions that evaluate or summarize a clustering, or select the number of clusters."""
