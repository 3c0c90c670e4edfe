"""From what a driver reports to dated, checked frames in catalogue units."""
