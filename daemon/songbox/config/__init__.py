"""Defines, reads and checks the daemon's config file."""

from songbox.config.loading import load_config, parse_target
from songbox.config.tables import MAX_CHANNELS, Box, Config, Playlist, Target

__all__ = ["MAX_CHANNELS", "Box", "Config", "Playlist", "Target", "load_config", "parse_target"]
