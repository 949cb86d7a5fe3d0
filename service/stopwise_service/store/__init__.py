"""The database, which holds every job from before it is acknowledged until it expires."""
