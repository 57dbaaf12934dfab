"""What the kinds share whose answers are sets of marks, such as spans, boxes or words.

Marks that mean the same thing make a candidate, and everyone who saw the item votes on it
(`ballot`). The default model of classes is fitted to those votes (`voting`), and one calibration
step follows (`weighing`). `regions` has all else that spans and boxes share.
"""
