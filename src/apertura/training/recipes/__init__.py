"""What each learned model is trained on, and how it is scored."""
