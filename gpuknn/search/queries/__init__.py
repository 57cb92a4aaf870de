"""The questions other than the k nearest, each built on `Index`."""
