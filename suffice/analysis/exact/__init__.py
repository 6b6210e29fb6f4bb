"""Exact analysis of finite MDPs, in NumPy and float64. Only this may call a representation sufficient."""
