"""Takes one file's text through the rules, and returns checked text and findings."""
