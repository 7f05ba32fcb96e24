"""Speed and accuracy beside peers. Each module with a `run(bench)` is a topic of `python -m benchmarks`."""
