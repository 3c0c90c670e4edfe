"""What the destinations that use HTTP share: the client, authentication, and the meaning of each status."""
