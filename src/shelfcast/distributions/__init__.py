"""Forecast distributions of demand, their sample paths, and forecast accuracy metrics."""
