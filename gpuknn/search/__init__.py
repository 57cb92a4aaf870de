"""The only layer that computes a distance.

A pair's *sum* is its distance before any root, added up in float64 in one fixed order (`metrics`).
Neighbours are ranked by (sum, training row), and by nothing else (`matches`). Everything else here
serves to compute few sums:

1. Prepare (`plan`, `frame`, `tree`): map the rows to short low-precision points, in leaves.
2. Prune the leaves whose boxes lie beyond a query's k-th best sum so far.
3. Screen the other rows by their points. `bound` proves that no neighbour fails either test.
4. Refine what passes, from the original values.

`Index` is the way in. It cuts the training rows into pieces, has an engine (`engines`) prepare and
search each, and merges the answers.
"""
