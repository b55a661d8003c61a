"""Split a large chain into partitions of complete stores, map steps over them, and merge results.

The steps themselves are in the core. Each takes one panel or feature context, and is unaware of
partitions. The option `block_size` and the manual call a partition a block.
"""
