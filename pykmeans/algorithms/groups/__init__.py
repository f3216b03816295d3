"""Finds how many separate groups the rows form, for `choose_k`, `XMeans` and `GMeans`."""
