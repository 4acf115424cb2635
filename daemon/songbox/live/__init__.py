"""The daemon. `daemon.Daemon.tick` takes a syllable from the microphone to the subscriber."""
