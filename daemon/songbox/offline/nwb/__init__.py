"""`songbox export --nwb`: one bird's records as a Neurodata Without Borders file."""
