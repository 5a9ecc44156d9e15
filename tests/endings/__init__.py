"""How pods end: one list of scenarios, for real kubelets and for the sandbox."""
