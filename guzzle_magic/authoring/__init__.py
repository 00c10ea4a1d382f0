"""Making and changing a home's files.

`editing` serves forms and editors, `excel` converts mapping workbooks, `migration` copies a Guzzle home, and
`job_tests` runs tests of jobs.
"""
