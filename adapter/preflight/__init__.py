"""What a site does before it goes live: start a configuration, check it, try its connections, and specify them."""
