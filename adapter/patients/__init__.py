"""Who was in which bed when."""
