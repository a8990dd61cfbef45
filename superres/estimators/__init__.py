"""BME, BLasso and the square-root BLasso, by three routes."""
