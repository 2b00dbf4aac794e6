"""The encoder, the decoder, the Chamfer distance and the training loop."""
