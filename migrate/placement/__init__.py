"""What the `--place-devices` rules need to know: adapters, sessions and a script's start-up."""
