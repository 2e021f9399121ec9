"""What an owner can do and see, written once for every face."""
