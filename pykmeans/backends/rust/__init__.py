"""The backend that calls the native extension."""
