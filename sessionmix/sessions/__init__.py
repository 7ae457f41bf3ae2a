"""Sessions: the container, the ways to build one, and its partitions."""
