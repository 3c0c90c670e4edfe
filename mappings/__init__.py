"""Data only: the channel catalogue, units, event codes, device code tables and rule packs."""
