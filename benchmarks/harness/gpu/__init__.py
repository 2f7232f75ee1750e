"""Times Treadle beside its peers on a GPU, on random weights. docs/gpu.md describes the method."""
