"""How good a state-space model is: its likelihood, gap, beliefs and regret."""
