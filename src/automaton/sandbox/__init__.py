"""Runs the agent's commands confined, and reads and writes its files without following links.

Start at `shell.Shell`. It builds a `confinement`, picks a back end (`bubblewrap` or one of
`host_backends`) and hands both to `launch`. A command reaches the network only through `proxy`, and
gets secrets only from `vault`. `socket_maker` and `landlock_launcher` are separate programs.
"""
