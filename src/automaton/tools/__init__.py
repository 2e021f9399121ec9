"""What the model may call, and the one executor."""
