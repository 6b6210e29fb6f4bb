"""A representation as a space to plan in: forecasts, and agents side by side."""
