"""Process set-up, system information, and access to compiled code (Numba and LightGBM)."""
