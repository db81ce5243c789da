"""What the frames say about their own camera: shifts, gains, noise and aperture sizes."""
