"""scikit-learn's interface: parameters, validation and attributes. No numerics."""
