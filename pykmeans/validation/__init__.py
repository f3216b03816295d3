"""Checks and converts user input: rows, weights, labels and parameters."""
