"""Recordings and label files on disk.

| To | Call |
|---|---|
| Find recordings, and their labels | `folders.find_audio`, `find_labelled`, `survey` |
| Read sound | `audio.read_audio`, `read_blocks`, `read_stretch`, `read_header` |
| Read labels to show or edit, and write them back | `segments.read_segments`, `write_segments` |
| See what a file would hold, for many recordings at once | `segments.render_segments` |
| Read labels to train or score | `segments.read_reference` |
| Write the recogniser's syllables | `labels.write_labels` |
| Read labels that have no audio | `days.read_recordings` |
"""
