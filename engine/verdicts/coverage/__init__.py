"""Which declared behaviours a set of runs has shown."""
