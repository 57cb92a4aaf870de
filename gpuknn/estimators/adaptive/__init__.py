"""Classifiers that choose or merge the size of the neighbourhood."""
