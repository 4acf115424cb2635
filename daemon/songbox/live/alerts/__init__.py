"""What a lab should be told about a box: its microphone, its bird, and whether its labels can be trusted."""
