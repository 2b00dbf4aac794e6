"""Users' images, masks, contours and surfaces."""
