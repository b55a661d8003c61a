"""Simulation of an ordering policy: to calibrate it, replay history and rank delivery schedules."""
