"""Who the agent is: its constitution, soul and skills."""
