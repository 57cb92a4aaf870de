"""Estimators whose distance is learned from the labels."""
