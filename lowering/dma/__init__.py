"""C++ for a core that drives a DMA engine."""
