"""What the agent remembers between wakes."""
