"""Builds the text edits of a fix, and adds or removes the imports that it affects."""
