"""The tuner. `tuned.py` is what users call, `search.py` directs, and `worker.py` runs kernels."""
