"""The kinds of `Index` for rows that are no dense matrix of numbers."""
