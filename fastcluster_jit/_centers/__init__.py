"""The metrics, their centre rules, and the sums that those rules read."""
