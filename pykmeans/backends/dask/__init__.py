"""The backend for Dask arrays and frames. It is imported only when one is passed."""
