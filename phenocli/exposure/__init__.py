"""Image quality: twelve features and the model that judges them."""
