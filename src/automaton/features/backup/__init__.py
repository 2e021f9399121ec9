"""One encrypted file that holds a whole home, and the way back from it."""
