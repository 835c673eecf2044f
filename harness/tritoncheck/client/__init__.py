"""An endpoint and the protocols that it speaks. Nothing here knows how a server is started."""
