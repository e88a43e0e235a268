"""What the tests, the benchmark and the GPU bundle share."""
