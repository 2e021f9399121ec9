"""Calls language models, and pays for every call.

Start at `metered.Inference.think`, which picks the model. `attempt_loop` then sizes each try
(`sizing`, `prices`), pays for it (`prepaid` or `gateway`) and sends it (`sending`). The provider's
SDK, in `sdk`, writes the request and reads the reply, which first passes `http_transport` and
`chat_repair`. `faults` and `server_quirks` remember what went wrong, and how to avoid it.
"""
