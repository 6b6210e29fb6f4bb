"""Evidence beyond the labels' scores: values, transitions, aliasing and controls."""
