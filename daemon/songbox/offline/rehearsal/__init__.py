"""`songbox rehearse`: try targets on recordings, without playing anything."""
