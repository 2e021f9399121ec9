"""The prompt, the turn and the brakes."""
