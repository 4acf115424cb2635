"""Adds unlabelled song to the training song, with the labels that the labelled song implies."""
