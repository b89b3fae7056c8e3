"""The steps of one build, for any back end. Nothing here imports setuptools.

A back end starts from `PackageBuild` in package_build.py, which runs the steps in order.
"""
