"""First centres, and the samples that stand in for many rows."""
