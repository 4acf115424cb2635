"""What neurons encode of the song that a bird hears or sings. docs/reference/spikes.md has the methods."""
