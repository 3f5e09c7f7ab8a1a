"""The functions and commands that adapt a model to a user's data and predict with it."""
