"""The default model: a pretrained prior, corrected by a ridge regression, an MLP and trees.

Start with `model.py`, which assembles the other modules.
"""
