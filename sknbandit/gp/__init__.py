"""Gaussian process solvers, which know nothing of arms or estimators. Not public."""
