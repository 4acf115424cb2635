"""Where events go: ZeroMQ, SQLite and Prometheus. None of them can stall the recogniser."""
