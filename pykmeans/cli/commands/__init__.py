"""The commands. Each `run_*` function takes the parsed options and returns the exit status."""
