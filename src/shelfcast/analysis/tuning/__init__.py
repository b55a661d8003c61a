"""Hyperparameter search for the default model within a time budget."""
