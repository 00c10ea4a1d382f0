"""Side-by-side timings. Each suite is a module with `compare(work: Path)` that yields Comparisons."""
