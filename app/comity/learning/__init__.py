"""From moderators' verdicts to a better model. It needs no PyTorch."""
