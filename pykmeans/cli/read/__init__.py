"""Reading input files: from bytes to the numbers that are clustered."""
