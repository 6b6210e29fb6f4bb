"""Finite POMDPs: their tables, their files, and the worlds that they define."""
