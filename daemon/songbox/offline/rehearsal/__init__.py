"""Getting ready for an experiment: targets tried on recordings, and playback stimuli."""
