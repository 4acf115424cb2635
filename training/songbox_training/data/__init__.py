"""From labelled recordings to augmented batches."""
