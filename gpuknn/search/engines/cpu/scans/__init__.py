"""Searches that meet every pair: for tables, sparse rows, and metrics with no bound."""
