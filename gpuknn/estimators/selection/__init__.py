"""Choosing, replacing or auditing the training rows."""
