"""From raw texts to words, runs of letters and bags of terms; and files of word vectors."""
