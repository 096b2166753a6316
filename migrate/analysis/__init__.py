"""Static analysis of a file or a project. It answers questions and changes nothing."""
