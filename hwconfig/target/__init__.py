"""What a build is for: the Target, and how overrides and profiles describe one."""
