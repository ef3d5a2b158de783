"""The passes of the back end for DMA machines."""
