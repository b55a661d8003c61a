"""Perishable inventory: its state and daily transition, estimation, ordering and simulation."""
