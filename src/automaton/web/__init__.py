"""The dashboard: a second thin face over `owner`."""
