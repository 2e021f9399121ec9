"""Helps an owner operate an agent: notifications, alerts, metrics, `doctor` and autostart."""
