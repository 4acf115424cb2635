"""The daemon's page. The modules `bouts`, `hours` and `syntax` run in the QueryWorker's process."""
