"""The backend that runs `pykmeans.reference` on arrays."""
