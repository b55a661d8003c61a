"""Descriptive statistics and data quality checks of the sales, computed without a model."""
