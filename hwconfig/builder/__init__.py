"""The steps of one build, for any back end. Nothing here imports setuptools."""
