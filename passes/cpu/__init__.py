"""The passes of the CPU back end."""
