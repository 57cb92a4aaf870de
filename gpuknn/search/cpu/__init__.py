"""The tuned CPU engine: one fused Numba kernel that prunes, screens and refines.

`engine` packs the rows and launches `walk`, which goes through the `fans` of boxes that `splits`
built. `tiles` screens a leaf in vector registers, `candidates` decides what to refine, `refine` has
the exact sums, and `sorting` keeps the best.
Importing this package imports Numba.
"""
