"""Thin command-line shells."""
