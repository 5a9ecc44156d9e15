"""Piton: distributed jobs on Ascend NPU clusters that outlive hardware faults."""
