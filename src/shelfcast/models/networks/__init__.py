"""The PyTorch models. Each has an encoder of the look-back window, and all share one head.

A model's module defines `Encoder`, which maps [window, period, input] to [window, output_size],
and `fit`. The attribute names of submodules and parameters are keys in stored model files, and
must not be renamed.
"""
