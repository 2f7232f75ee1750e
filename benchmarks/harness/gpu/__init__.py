"""Times Treadle beside its peers on a GPU, on random weights. See docs/gpu-benchmark.md."""
