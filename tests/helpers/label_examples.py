"""A label file in each format."""

from lab_files import koumura

from songbox.song import Segment

CLEAN = [Segment(0.125, 0.25, "01"), Segment(0.5, 1.5, "NA")]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
GRID = '"ooTextFile"\n"TextGrid"\n0 3 <exists> {}\n'
TIER = '"IntervalTier" "{}" 0 3 4\n0 0.125 ""\n0.125 0.25 "01" ! 7 "remark"\n0.25 0.5 " "\n5e-1 1.5 "NA"\n'
FILES = [
    ("a.txt", "0.125000\t0.250000\t01\n0.5\t1.5\tNA\n"),
    ("a.wav.txt", "\ufeff0,125\t0,25\t01\r\n\\\t500,0\t9000,0\r\n\r\n0,5\t1,5\tNA \r\n"),
    ("a_labels.txt", '"0.125"\t"0.25"\t"01"\n"0.5"\t"1.5"\t"NA"'),
    ("a.txt", f"{RAVEN}\tAnnotation\n1\tS 1\t1\t0.125\t0.25\t0\t9\t01\n2\tS 1\t1\t0.5\t1.5\t0\t9\tNA\n"),
    (
        "a.Table.1.selections.txt",
        f"{RAVEN}\tType\tComments\n"
        + "".join(
            f"{n}\t{view} 1\t1\t{onset}\t{offset}\t0\t9\t{label}\n"
            for n, (onset, offset, label) in enumerate(CLEAN, 1)
            for view in ("Waveform", "Spectrogram")
        ),
    ),
    (
        "all.selections.txt",
        "Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tAnnotation\n"
        "1\t2\tb.wav\t1\tz\n3.125\t3.25\ta.wav\t0.125\t01\n3.5\t4.5\ta.wav\t0.5\tNA\n",
    ),
    ("a.TextGrid", GRID.format(1) + TIER.format("Mary")),
    (
        "a.textgrid",
        GRID.format(3)
        + '"TextTier" "bell" 0 3 1 2.0 "ding"\n"IntervalTier" "bouts" 0 3 1 0 3 "song"\n'
        + TIER.format("Syllables"),
    ),
    ("a_annotations.csv", "name,start_seconds,stop_seconds\n01,0.125,0.25\nNA,0.5,1.5\nunused,,\n"),
    ("a.tsv", "onset_ms\toffset_ms\tlabel\n125\t250\t01\n500\t1500\tNA\n"),
    ("avn.csv", ",files,onsets,offsets,labels\n0,a.wav,0.125,0.25,01\n1,b.wav,0,1,z\n2,a.wav,0.5,1.5,NA\n"),
    (
        "vak.csv",
        "label,onset_sample,offset_sample,notated_path,annot_path,sequence,annotation\n"
        "01,6000,12000,C:\\song\\a.wav,a.mat,0,0\nNA,24000,72000,C:\\song\\a.wav,a.mat,0,0\n",
    ),
    ("Annotation.xml", koumura(("a.wav", 4000, 90_000, [(2000, 6000, "01"), (20_000, 48_000, "NA")]))),
]
