"""The rules: pure functions from facts to choices."""
