"""Review of past operations from the sales and the journal. No forecasting model is fitted."""
