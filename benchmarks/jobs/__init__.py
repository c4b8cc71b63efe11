"""The groups of jobs in the table of speeds."""
