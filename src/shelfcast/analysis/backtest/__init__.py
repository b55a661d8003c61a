"""Rolling-origin evaluation of forecast models."""
