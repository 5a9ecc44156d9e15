"""What the `piton` command says, worked out with the operator's own logic."""
