"""Fusing a stack on one tile: robust weights, least squares and the stack network."""
