"""Talks to a server's endpoint over HTTP and gRPC. Nothing here knows how a server is started."""
