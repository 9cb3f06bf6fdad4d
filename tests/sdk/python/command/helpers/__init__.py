"""A package of the project, which may use the GPU as it is imported."""
