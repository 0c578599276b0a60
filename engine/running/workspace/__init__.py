"""A command's folder: what a run does to it, and how to put that back.

`tree` lists a folder, `notices` says which of its paths may have changed, and `git` speaks to its repository.
`start` describes the folder as a run begins, and `watcher` and `git_watcher` turn what then happens into events.
`history` reads those back, and `restoration` turns them into files, which it does only inside a sandbox.
`service` offers all this to a run's processes.
"""
