"""The configuration file: its sections as models, and the loader that explains mistakes."""
