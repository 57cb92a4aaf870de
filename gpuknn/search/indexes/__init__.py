"""The kinds of `Index` that `build_index` chooses among."""
