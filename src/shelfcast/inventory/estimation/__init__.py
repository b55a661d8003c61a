"""Bayesian estimation of each series' inventory from its deliveries, sales and stock counts.

`observations` lays the records out as arrays, `posterior` runs the compiled filter
(`filter_kernel`) over them, and the other modules derive decisions from the posterior.
"""
