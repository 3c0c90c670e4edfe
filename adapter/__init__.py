"""vitalgate."""
