"""From the arrays of a source to `Episodes`: layout, order, boundaries, pairs, then each role."""
