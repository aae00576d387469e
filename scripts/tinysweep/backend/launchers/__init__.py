"""One launcher, with its clock, per target."""
