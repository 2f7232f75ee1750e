"""What the Python tests, the peer tests and the benchmarks share."""
