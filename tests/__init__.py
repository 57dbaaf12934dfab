"""A regular package, so that the one of this name in crowd-kit's wheel cannot hide it."""
