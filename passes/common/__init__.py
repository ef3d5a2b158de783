"""Normalisations and clean-ups that every stage uses."""
