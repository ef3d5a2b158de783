"""The C++ printer for CPUs."""
