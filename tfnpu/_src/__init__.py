"""The implementation. Nothing in here is public: import from `tfnpu`."""
