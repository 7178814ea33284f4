"""The benchmark: `pytest bench` races fastcluster_jit against its peers. See bench/README.md."""
