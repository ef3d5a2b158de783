"""`choreo explain`."""
