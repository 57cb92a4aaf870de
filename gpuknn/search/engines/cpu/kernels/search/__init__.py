"""The dense kernel, which prunes, screens and refines in one pass.

`walk` traverses the tree's `wide_nodes`, `tiles` screens a leaf in vector registers, `candidates`
decides what to refine, with the help of `ranking`, and `sorting` keeps the best.
"""
