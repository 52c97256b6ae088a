"""Camera health: what is wrong with a camera, told from the numbers stored for its frames."""
