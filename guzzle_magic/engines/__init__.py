"""The two engines that run a job's Spark SQL, `embedded` and `spark`, and what they share.

Both implement `plugins.engines.Engine`. Start at either `engine.py`. `runtime.engine_selection` chooses one.
"""
