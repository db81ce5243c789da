"""The restoration methods. They work on periodic tiles, and know nothing of files."""
