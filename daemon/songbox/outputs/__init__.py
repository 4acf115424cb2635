"""Where events go: ZeroMQ and HTTP. Neither can stall the recogniser."""
