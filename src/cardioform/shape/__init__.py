"""From a Heart to its latent code, and back."""
