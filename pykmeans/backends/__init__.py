"""The implementations of the backend protocols, which work on validated arrays."""
