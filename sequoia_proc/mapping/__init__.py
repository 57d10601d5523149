"""Where things are on the ground: boundaries, mosaics and plots."""
