"""Turn the user's extra columns into static covariates and known future covariates.

A static covariate has one value for each series. A known future covariate is a grid: a float32
array of shape [period, series], or [period, 1] if all series share its values. NaN marks a missing
value until the grid is imputed.

Each function here works on one partition, or combines the small summaries of several.
`shelfcast.execution.covariates` runs them over a partitioned chain.
"""
