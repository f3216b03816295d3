"""Codebook training: a sample, two levels of k-means, refinement, and no empty cluster."""
