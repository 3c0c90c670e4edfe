"""A folder for each kind of destination, with its settings, encoder, sender and specification."""
