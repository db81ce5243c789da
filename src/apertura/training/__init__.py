"""Training: packed images, random instruments, and the loop."""
