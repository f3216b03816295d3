"""Writing results: labeled tables, figures and reports."""
