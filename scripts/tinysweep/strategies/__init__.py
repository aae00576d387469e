"""What to try: one file per kind, each with `run(definition, sweeper)`, which proposes candidates and hears results.

A strategy decides from results alone, never from the clock, so that a journal can replay it.
It may also have `notes(definition, kernels)`, for what it has to say of a workload as a whole.
"""
