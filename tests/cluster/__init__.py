"""The image and the chart on real kubelets: `make test-cluster`."""
