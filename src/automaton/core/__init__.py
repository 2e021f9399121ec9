"""What every other package stands on: money, time, settings, storage and messages."""
