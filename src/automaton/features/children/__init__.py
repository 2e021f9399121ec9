"""Children: their lifecycle, the hosts they run on, and what passes between relatives.

The root of a family keeps the only register and alone talks to hosts. It visits each descendant,
and carries the letters that relatives write to each other. So a child needs no credentials for any
host, and no way to reach its parent.
"""
