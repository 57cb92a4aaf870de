"""What estimators are made of: their state, their checks, and the way from queries to answers."""
