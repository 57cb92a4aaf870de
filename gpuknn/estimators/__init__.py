"""The public functions and estimators: they validate, encode labels, and compose."""
