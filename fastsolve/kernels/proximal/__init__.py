"""Proximal gradient descent: the losses, the penalties and the loop."""
