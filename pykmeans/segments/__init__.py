"""Describes the clusters of a table: their profiles, rules, outliers and summary."""
