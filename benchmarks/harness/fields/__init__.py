"""Neural fields beside plain PyTorch and torch.compile."""
