"""Files as bytes, for jobs and `tail` alike. It knows no format.

`local_files` opens and unpacks them, `atomic_writes` replaces them, and `joined_files` joins small ones.
"""
