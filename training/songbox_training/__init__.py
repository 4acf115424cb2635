"""Everything that needs torch: labelled song in, a model file out."""
