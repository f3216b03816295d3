"""Optimal clusterings, and lower bounds on their inertia. `docs/optimal.md` derives each bound."""
