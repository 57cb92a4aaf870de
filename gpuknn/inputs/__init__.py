"""Checking what users pass as rows: matrices, data frames, sparse rows and mapped files."""
