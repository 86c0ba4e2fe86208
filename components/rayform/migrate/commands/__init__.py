"""Turns a Ray file's commands into a group's software. `translation` drives the others, one for each subject."""
