"""Learned networks on disk and on the processor, and the weights that are shipped."""
