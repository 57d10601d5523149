"""Square patches: cutting them, and storing them."""
