"""What users would otherwise run, as small programs of their own."""
