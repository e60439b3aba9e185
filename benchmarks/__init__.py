"""Benchmarks. Each module with a `main` prints Markdown tables; `make bench` runs them all."""
