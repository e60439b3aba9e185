"""Where to go next: information criteria, Algorithm 1, free space and the mission."""
