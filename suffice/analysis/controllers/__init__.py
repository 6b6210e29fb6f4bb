"""How much memory a task needs: a controller beside its baselines, printed and drawn."""
