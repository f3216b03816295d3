"""The command line. It clusters through the public names of `pykmeans` only."""
