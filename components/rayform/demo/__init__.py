"""`rayform demo`: a whole life of a cluster on this machine."""
