"""Integer algebra and the prover: plain Python, independent of the ops."""
