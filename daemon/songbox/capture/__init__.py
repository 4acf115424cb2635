"""Audio from sound cards and files. Each source is a process that fills a ring in shared memory."""
