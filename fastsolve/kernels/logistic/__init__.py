"""The logistic loss for the path driver of the LASSO."""
