"""Runs many agents at once, on this machine or as pods in Kubernetes."""
