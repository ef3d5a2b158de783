"""Lowerings that every back end shares."""
