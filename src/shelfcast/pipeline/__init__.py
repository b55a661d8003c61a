"""The only orchestration: the command line, the Python API and the web app all call it.

A plan is these steps in order:

1. `inputs.load_inputs` reads the tables and the journal.
2. `panel.build_panel` lays the sales out as arrays, and corrects censored demand.
3. `forecasting.fit_model` fits a model, and `forecasting.predict_demand` applies it.
4. `ordering.optimize_orders` estimates the inventory of each series and chooses its orders.
5. `plan_storage.save_plan` commits the plan to the journal, and writes its files.

`commands` composes the steps into one function for each command, and `session` lets a caller
repeat the last ones as the journal changes.
"""
