"""The statistical constants of texts."""

LONGEST_SHORT_ANSWER = 3.5
"""Guessed: the words in the typical answer, up to which an answer stands or falls as a whole."""
MOST_UNLIKE = 0.45
"""Guessed: up to this share of a typical transcript's words differ from the most central one's."""

OTHER_WORD = 0.5
"""Guessed: the cost of aligning two different words, besides the share of letters that differ."""

TYPICAL_ERROR_RATE = 0.15
"""Guessed: the crowd's error rate, before its answers are seen."""
PRIOR_WORDS = 20
"""Guessed: how many words that is worth. So is the crowd's rate in judging a worker, and a worker's
in judging one of their answers."""
GAP_WEIGHT = 0.7
"""Guessed: what a gap is worth beside a word in judging workers, who miss more than they add."""
ROUNDS = 2
"""Guessed: with more, a worker's weight begins to confirm itself."""
ERROR_RATES = (0.01, 0.95)
"""Guessed: nobody is taken to be faultless or useless."""
WEIGHT_POWER = 2
"""Fitted, as the best of 1, 1.5 and 2 on CrowdSpeech. A vote weighs -log(error rate), and in a
transcript that is raised to this power."""

SHARPNESS = 1.7
NOBODY = 1.3
"""Fitted by `benchmarks.texts`: a word's chance is in proportion to its votes' weight, raised to
`SHARPNESS`. A word that nobody wrote has this weight."""
