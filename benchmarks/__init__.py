"""Side-by-side timings of fairterrier and its peers. Run `python -m benchmarks --help`."""
