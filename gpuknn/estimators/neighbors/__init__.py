"""Plain searches, and the estimators that carry scikit-learn's names."""
