"""What a plugin implements, what it is given, and how it is found.

`registry.py` lists the kinds of plugin. Each other module is the interface of one kind, or of the engines.
"""
