"""Seeded random cases, each of which compares one method with its literal float64 version.

A seed draws the method, its parameters, the metric, awkward rows and labels, their dtype, library
and form, the engine, the plan, the memory budget and the size thresholds to lower.
`python -m tests.differential COUNT [FIRST_SEED]` runs many of them.
"""
