"""The HTML views, with one Flask blueprint for each role or task."""
