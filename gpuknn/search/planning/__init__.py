"""Deciding how to prepare the rows. A plan changes the time taken, never the answer."""
