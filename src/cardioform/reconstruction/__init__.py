"""From masks and contours to a Heart."""
