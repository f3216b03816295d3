"""The checks of `verify`, in Python and NumPy. None of them calls the Rust backend."""
