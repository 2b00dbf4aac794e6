"""The bundled models, and the one loader of any model."""
