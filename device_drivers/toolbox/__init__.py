"""Parts that several of the built-in drivers share. Not public API."""
