"""Work on a schedule. Nothing here calls a model."""
