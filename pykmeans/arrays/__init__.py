"""Array types, conversions and blockwise operations that every other layer uses."""
