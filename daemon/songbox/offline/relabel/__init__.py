"""`songbox relabel`: a bird's saved song again, under its present model."""
