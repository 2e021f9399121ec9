"""Provides what every other package stands on: the home, its settings and its database.

Start at `base.Core`, which opens one home. `inbox`, `jobs`, `notices`, `approvals` and `audit` hold
what passes between the owner and the agent, `switch` and `process` control its process, `http` and
`address_guard` reach the network, and `features` lets features register themselves.
"""
