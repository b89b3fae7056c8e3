"""Whether a whole environment will run on a target."""
