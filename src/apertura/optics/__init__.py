"""Pupils, the instrument file, transfer functions and the forward model."""
