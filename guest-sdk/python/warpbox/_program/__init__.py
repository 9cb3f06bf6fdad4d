"""What runs a user's program.

componentize-py imports `command` or `function` when it builds a component, and keeps the memory that this
leaves. Neither the GPU nor the arguments exist then, and no source file exists later. So that import only
gathers the program and its libraries, and they run when the component does.
"""
