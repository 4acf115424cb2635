"""The HTTP server, and what the room's page and the review page share."""
