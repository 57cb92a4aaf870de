"""From the kernels' source to functions that this process can call.

A `library` is built for one `target` by a `child` process, kept in the `cache`, and handed to the
`loader`. Importing `library` loads nothing heavy, so that small jobs can ask it what is loaded.
"""
