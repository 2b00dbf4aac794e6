"""Training each kind of model into a folder."""
