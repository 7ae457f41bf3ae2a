"""How work runs: compiled kernels, vector primitives, threads and partitions."""
