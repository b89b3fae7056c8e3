"""What a user states about the target: variables, overrides, CPU and GPU names, profiles."""
