"""From a model's name to something that replies."""
