"""Backtesting, exploration, explanation and tuning of forecasts, and review of operations."""
