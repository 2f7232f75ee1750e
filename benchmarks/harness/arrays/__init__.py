"""Array operations and training steps, beside PyTorch's."""
