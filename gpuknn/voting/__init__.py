"""Turning neighbours into decisions, in batched Array API calls."""
