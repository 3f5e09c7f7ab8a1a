"""The estimator base class, input validation, scaling, layers and the fitted predictor."""
