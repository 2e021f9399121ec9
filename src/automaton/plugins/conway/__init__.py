"""Conway Cloud: an optional back end for thinking, commands, domains and children."""
