import gc

# As the command has it.
gc.set_threshold(50_000)
