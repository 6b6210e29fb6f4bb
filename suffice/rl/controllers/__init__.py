"""Finite-state controllers: their exact values, their gradients, and the search for a good one."""
