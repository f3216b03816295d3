"""Columns of numbers, booleans and categories, as `Segmenter` and the command line read them."""
