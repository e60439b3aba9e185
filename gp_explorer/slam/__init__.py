"""Estimation: the particle filter, the factor graph, loop closure and localisation."""
