"""Goes on training a bird's present model, whatever its architecture, on corrected song."""
