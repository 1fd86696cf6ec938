"""cuss against what its users would otherwise write or install. Run `python -m scripts.benchmarks`."""
