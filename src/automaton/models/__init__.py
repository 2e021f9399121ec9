"""Calls language models, and pays for every call.

Start at `metered.Inference.think`, which picks the model. `attempt_loop` then sizes each try
(`sizing`, `prices`), pays for it (`prepaid` or `gateway`) and sends it (`sending`). On its way
back a reply passes `http_transport`, `chat_repair`, and `replies` with `markup`. `faults` and
`server_quirks` remember what went wrong, and how to avoid it.
"""
