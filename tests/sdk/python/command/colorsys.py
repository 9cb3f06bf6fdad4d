"""It hides the standard library's module of the same name."""

IS_OWN = True
