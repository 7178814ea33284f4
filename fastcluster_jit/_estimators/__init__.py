"""The estimators: parameters in, attributes out. `_scikit_learn` makes the public classes of them."""
