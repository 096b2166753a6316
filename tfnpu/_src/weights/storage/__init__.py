"""The files that hold arrays, and the libraries that open them. Formats share these."""
