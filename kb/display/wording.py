"""`words.WORDS` in each language."""

from kb.display.words import words_in

ENGLISH, CHINESE = words_in("en"), words_in("zh")
