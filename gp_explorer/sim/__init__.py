"""Synthetic fields, a simulated robot and the paper's experiments."""
