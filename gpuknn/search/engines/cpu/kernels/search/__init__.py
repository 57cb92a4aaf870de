"""The dense kernel, which prunes, screens and refines in one pass.

`walk` goes through the `fans` of boxes, `tiles` screens a leaf in vector registers, `candidates`
decides what to refine, and `sorting` keeps the best.
"""
