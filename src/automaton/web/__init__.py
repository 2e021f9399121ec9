"""Serves the dashboard. Start at `server`; a feature adds its pages through `page`."""
