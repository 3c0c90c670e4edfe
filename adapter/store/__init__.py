"""SQLite, behind one thread. The other modules here are functions of a connection."""
