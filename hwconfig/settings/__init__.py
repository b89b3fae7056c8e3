"""What a user states about the target: settings, CPU and GPU names, and profiles."""
