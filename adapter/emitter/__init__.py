"""From an external id to a completely filled entity."""
