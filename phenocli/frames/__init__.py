"""Finding, dating and decoding frames, and the driver that runs stages over them."""
