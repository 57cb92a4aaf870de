"""The tuned CPU engine: one fused Numba kernel that prunes, screens and refines.

`engine` packs the rows and launches `walk`, which visits leaves. `tiles` screens a leaf in vector
registers, `candidates` decides what to refine and keeps the best, and `refine` has the exact sums.
Importing this package imports Numba.
"""
