"""The workshop that makes and measures models. Only this package imports PyTorch."""
