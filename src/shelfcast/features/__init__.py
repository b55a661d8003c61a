"""The features that a model may use at a forecast origin. Each is a look-up in running sums.

Array shapes are written with these axes:

- `past`: the periods before `today_index`.
- `origin`: the `today_index + 1` forecast origins. Row `t` uses only the periods before `t`.
- `period`: all `period_count` periods, past and future.
- `series`, `store`, `item`, `group`: the series, or the groups of a `SeriesGrouping`.
- `row`: the rows of a `FeatureIndex`.
"""
