"""The passes that prove obligations, report faults and place run-time checks."""
