"""`python -m apertura`, for launchers such as torchrun."""

from apertura.cli import start

start()
