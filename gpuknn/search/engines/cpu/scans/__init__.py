"""Brute-force searches: for tables, sparse rows, and metrics with no bound."""
