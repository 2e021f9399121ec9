apiVersion: v2
name: automaton
description: One AI agent that pays its own way, with its own volume and keys.
type: application
version: 0.3.0
appVersion: 0.3.0
# Commands reach a pod over WebSockets, which can close standard input from this version on.
kubeVersion: ">=1.30.0-0"
