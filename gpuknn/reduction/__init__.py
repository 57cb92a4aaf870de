"""Choosing the training rows that are worth keeping, in batched Array API calls.

A method takes an `Index` and the `Classes` of its rows, and gives a mask of the rows to keep.
`classes.kept_rows` then sees that no class is lost.
"""
