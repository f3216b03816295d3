"""Model files, which hold data and no code. docs/model-format.md defines the format."""
