"""Sales and their context as period × series arrays.

Array shapes are written with these axes: `series` is a store and item pair, `past` covers the
periods before `today_index`, and `period` covers all `period_count` periods, past and future.
"""
