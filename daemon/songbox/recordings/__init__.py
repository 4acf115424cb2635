"""Read and write recordings and their label files.

| To | Call |
|---|---|
| Find recordings, and their labels | `folders.find_audio`, `find_labelled`, `survey` |
| Read sound | `audio.read_audio`, `read_blocks`, `read_stretch`, `read_header` |
| Read or write the labels of one recording | `segments.read_segments`, `write_segments` |
| Read labels to train or score | `segments.read_reference` |
| Write the recogniser's syllables | `labels.write_labels` |
| Read days of labels without their audio | `days.read_recordings`, `read_folder` |
"""
