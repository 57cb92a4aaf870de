"""One file for each estimator that has `fit_resample`. Its algorithm is in `reduction`."""
